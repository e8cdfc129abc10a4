"""Reads and writes sizes with units, such as 10 MB."""

import re

from pydantic import ByteSize, TypeAdapter, ValidationError

#: A setting whose name ends in one of these counts in units of this many bytes.
UNITS = {"_bytes": 1, "_mb": 10**6}
_SHOWN = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3, "GiB": 2**30, "MiB": 2**20, "KiB": 2**10}
_SIZE = TypeAdapter(ByteSize)
_BOUND = re.compile(r"(?<=^Give )[\d,]+(?= or (?:less|more))")


def unit_of(key: str | int) -> int:
    """Return the bytes in one unit of a setting, or 0 if it is no size."""
    return next((unit for ending, unit in UNITS.items() if str(key).endswith(ending)), 0)


def size_text(count: int, unit: int) -> str:
    """Write a size exactly, in the largest unit that divides it."""
    size = count * unit
    return next((f"{size // each} {name}" for name, each in _SHOWN.items() if size and not size % each), f"{size} B")


def with_unit(message: str, unit: int) -> str:
    """Write the bound in a message such as "Give 1,000 or less." as a size."""
    return _BOUND.sub(lambda bound: size_text(int(bound[0].replace(",", "")), unit), message)


def read_size(text: str, unit: int) -> int:
    """A number alone counts in the setting's own unit."""
    try:
        if text.isdecimal():
            return int(text)
        # Pydantic would read "1,5 GB" as 1, and "10 MB or so" as 10 MB.
        if "," not in text and len(text.split()) <= 2:
            return round(_SIZE.validate_python(text) / unit)
    except (ValidationError, ValueError, OverflowError):
        pass
    raise ValueError("Write a size, such as 500 kB, 10 MB or 2 GB.")
