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
    values, characters, depth = 1, 0, 0
    level = [value]
    while level:
        depth += 1
        current, level = level, []
        for each in current:
            kind = type(each)
            if kind is str:
                characters += len(each)
            elif kind is dict or kind is list:
                values += len(each)
                if values > limit or depth > MAX_DEPTH:
                    return None
                if kind is dict:
                    names = sum(map(len, each))
                    characters += names
                    values += names // _NAME_CHARACTERS
                    level += each.values()
                else:
                    level += each
            elif kind is int and abs(each) > _MACHINE_INTEGER:
                values += each.bit_length()
    return (values, characters) if values <= limit else None
