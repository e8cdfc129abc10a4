"""JSON Schema validators whose patterns no value can keep busy for long."""

import functools
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import jsonschema_rs
import msgspec

from toolhub.contracts import JsonObject, ToolError

#: For all the look-arounds and back-references that one value meets.
PATTERN_SECONDS = 0.25
#: Of all names together, where a schema has such patterns and `patternProperties`, which cannot be timed.
MAX_MATCHED_NAMES = 10_000
_T = TypeVar("_T")
_ESCAPE = re.compile(r"\\(?:c([A-Za-z])|u\{([0-9A-Fa-f]+)\}|.)")
_SPACES = r"\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff\s"
_PIECE = re.compile(r"\[(?:\\.|[^\]\\])*\]|\\k<|\\.|[$.]", re.DOTALL)
#: ECMA-262's pieces that mean something else to Python.
_IN_PYTHON = {"$": r"\Z", ".": r"[^\n\r\u2028\u2029]", "[^]": r"[\s\S]", "[]": "(?!)", r"\k<": r"\g<"}

# It fetches nothing, and its messages repeat no value.
_compile = functools.partial(jsonschema_rs.validator_for, offline=True, mask="the value")


class Validator(Protocol):
    """Both methods may raise ToolError."""

    def is_valid(self, value: Any, /) -> bool: ...

    def iter_errors(self, value: Any, /) -> Iterator[jsonschema_rs.ValidationError]: ...


class _Budget(threading.local):
    seconds = 0.0


_left = _Budget()


def linear_validator(schema: JsonObject) -> Validator | None:
    """None when a pattern looks around or refers back, or the schema is not valid."""
    try:
        return _compile(schema, pattern_options=jsonschema_rs.RegexOptions())
    except ValueError:
        return None


class TimedValidator:
    """The library's own engine for look-arounds cannot be stopped, and may take minutes over a megabyte."""

    def __init__(self, schema: JsonObject) -> None:
        # With `pattern` replaced, nothing else would refuse one that is not ECMA-262's.
        _compile(schema)
        self._validator = _compile(schema, keywords={"pattern": _Pattern})
        self._matches_names = b'"patternProperties"' in msgspec.json.encode(schema)

    def is_valid(self, value: Any) -> bool:
        return self._in_time(self._validator.is_valid, value)

    def iter_errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        return iter(self._in_time(lambda each: list(self._validator.iter_errors(each)), value))

    def _in_time(self, check: Callable[[Any], _T], value: Any) -> _T:
        _left.seconds = PATTERN_SECONDS
        if not (self._matches_names and _length_of_names(value) > MAX_MATCHED_NAMES):
            verdict = check(value)
            if _left.seconds > 0:
                return verdict
        raise ToolError("The arguments take too long to match against the schema's patterns. Send shorter text.")


class _Pattern:
    def __init__(self, parent_schema: JsonObject, value: Any, schema_path: list[str | int]) -> None:
        import regex

        self._problem = f'the value does not match "{value}"'
        if linear := linear_validator({"pattern": value}):
            self._matches = linear.is_valid
        else:
            self._matches = functools.partial(
                _matches_in_time, regex.compile(_PIECE.sub(_in_python, _ESCAPE.sub(_by_number, value)))
            )

    def validate(self, instance: Any) -> None:
        if type(instance) is str and not self._matches(instance):
            raise ValueError(self._problem)


def _matches_in_time(pattern: Any, text: str) -> bool:
    began = time.thread_time()
    try:
        return _left.seconds > 0 and pattern.search(text, timeout=_left.seconds) is not None
    except (TimeoutError, MemoryError):
        _left.seconds = 0
        return False
    finally:
        _left.seconds -= time.thread_time() - began


def _by_number(escape: re.Match[str]) -> str:
    control, digits = escape.groups()
    return rf"\U{ord(control) % 32 if control else int(digits, 16):08x}" if control or digits else escape[0]


def _in_python(piece: re.Match[str]) -> str:
    """In ECMA-262, digits and word characters are ASCII's, but spaces are not."""
    if re.search(r"\\[dw]", piece[0], re.IGNORECASE) and r"\p" not in piece[0].lower():
        spaced = re.sub(r"\\.", lambda escape: _SPACES if escape[0] == r"\s" else escape[0], piece[0])
        return f"(?a:{spaced})"
    return _IN_PYTHON.get(piece[0], piece[0])


def _length_of_names(value: Any) -> int:
    if type(value) is dict:
        return sum(len(name) + _length_of_names(each) for name, each in value.items())
    return sum(map(_length_of_names, value)) if type(value) is list else 0
