"""Measures a JSON value, in a time that is bounded by the limit and not by the value."""

from typing import Any

MAX_DEPTH = 64
#: Reading this many characters of a name costs no more than visiting a value.
_NAME_CHARACTERS = 16
_MACHINE_INTEGER = 2**64


def measure(value: Any, limit: int) -> tuple[int, int] | None:
    """Count the values in it, and the characters of its strings and names.

    The answer is None when it holds more than `limit` values, or nests deeper than MAX_DEPTH. A long name or a long
    integer counts as several values.
    """
    values, characters, depth = 0, 0, 0
    level: list[Any] = [value if type(value) is dict or type(value) is list else [value]]
    while level:
        depth += 1
        containers, level = level, []
        for container in containers:
            values += len(container)
            if values >= limit or depth > MAX_DEPTH:
                return None
            if type(container) is dict:
                for name in container:
                    characters += len(name)
                    values += len(name) // _NAME_CHARACTERS
            for each in container.values() if type(container) is dict else container:
                if type(each) is str:
                    characters += len(each)
                elif type(each) is dict or type(each) is list:
                    level.append(each)
                elif type(each) is int and abs(each) > _MACHINE_INTEGER:
                    values += each.bit_length()
    return (values + 1, characters) if values < limit else None
