"""Mends the slips that models make in arguments, then validates them against the tool's schema."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import jsonschema_rs
import msgspec

from toolhub.calls.patterns import TimedValidator, Validator, linear_validator
from toolhub.calls.shapes import TYPE_NAMES, Shape
from toolhub.contracts import JsonObject, ToolError
from toolhub.spelling import did_you_mean, quoted, skeleton

MAX_DEPTH = 64
MAX_VALUES = 250_000
#: The validator describes every problem before it gives the first, and under a combinator each branch's too.
#: That takes seconds for many values, and doubles with each level of a recursive schema.
_DESCRIBED_VALUES = 5000
_DESCRIBED_DEPTH = 10
_MAX_PROBLEMS = 5
_MAX_PROBLEM_LENGTH = 400

_Path = tuple[str | int, ...]


def compile_schema(schema: JsonObject) -> Validator:
    """Raises ValueError."""
    return linear_validator(schema) or TimedValidator(schema)


class ArgumentRules:
    """One tool's schema, and the arguments that its grant fixes."""

    def __init__(self, schema: JsonObject, fixed: Mapping[str, Any]) -> None:
        self._validator = compile_schema(schema)
        self._shape = Shape(schema, schema)
        self._fixed = fixed
        self._fixed_skeletons = {skeleton(name) for name in fixed}
        self._names = [name for name in self._shape.properties if name not in fixed]
        # A stray argument is refused unless the schema invites it, or names no properties at all.
        self._takes_others = self._shape.other_properties is not None or not any(
            "properties" in part for part in self._shape.parts
        )

    def apply(self, given: JsonObject) -> JsonObject:
        """The arguments to run with. Raises ToolError."""
        size = _check_size(given)
        for name in given:
            if name in self._fixed or (name not in self._shape.properties and not self._allows_other(name)):
                takes = ", ".join(self._names[:50]) or "no arguments"
                hint = did_you_mean(name, self._names) or f" This tool takes: {takes}."
                raise ToolError(f"Unknown argument {quoted(name)}.{hint}")
        arguments = _mend_object(given, self._shape, ())
        # Text that was read as JSON has only now shown its size.
        values, depth = size if arguments == given else _check_size(arguments)
        arguments.update(self._fixed)
        if self._validator.is_valid(arguments):
            return arguments
        if values <= _DESCRIBED_VALUES and depth <= _DESCRIBED_DEPTH:
            problems = "; ".join(
                map(_described, itertools.islice(self._validator.iter_errors(arguments), _MAX_PROBLEMS))
            )
        else:
            problems = (
                _wrong_type(arguments, self._shape, ()) or "they break the schema, and are too large to say where"
            )
        raise ToolError(f"Invalid arguments: {problems}. Mend them and call again.")

    def _allows_other(self, name: str) -> bool:
        return self._takes_others and not (self._fixed and skeleton(name) in self._fixed_skeletons)


def _check_size(arguments: JsonObject) -> tuple[int, int]:
    """How many values there are, and how deep they nest. Raises ToolError past the limits."""
    values = depth = 0
    level: list[Any] = [arguments]
    while level:
        depth += 1
        if depth > MAX_DEPTH:
            raise ToolError(f"The arguments nest more than {MAX_DEPTH} deep.")
        containers, level = level, []
        for container in containers:
            values += len(container)
            if values > MAX_VALUES:
                raise ToolError(f"The arguments hold more than {MAX_VALUES:,} values. Send fewer at a time.")
            for each in container.values() if type(container) is dict else container:
                if type(each) is dict or type(each) is list:
                    level.append(each)
    return values, depth


def _wrong_type(value: Any, shape: Shape, path: _Path) -> str | None:
    """The first value of a type that the schema rules out, in words."""
    if TYPE_NAMES.get(type(value)) not in shape.types:
        return f"{quoted(_dotted(path))}: the value is not of type {' or '.join(sorted(shape.types))}"
    inner: Iterable[tuple[str | int, Any, Shape | None]] = ()
    if type(value) is dict:
        inner = ((name, each, shape.properties.get(name)) for name, each in value.items())
    elif type(value) is list:
        inner = ((index, each, shape.items) for index, each in enumerate(value))
    return next(filter(None, (_wrong_type(each, its, (*path, key)) for key, each, its in inner if its)), None)


def _mend_object(value: JsonObject, shape: Shape, path: _Path) -> JsonObject:
    mended = {}
    for name, each in value.items():
        inner = shape.properties.get(name)
        if inner is None:
            _refuse_near_miss(name, shape, path)
            inner = shape.other_properties
        if inner is None:
            mended[name] = each
        elif each is not None or "null" in inner.types:
            mended[name] = mend(each, inner, (*path, name))
    return mended


def mend(value: Any, shape: Shape, path: _Path = ()) -> Any:
    """The value as its schema means it. Text is read as JSON only where a string is ruled out."""
    if type(value) is str:
        if "string" in shape.types:
            return value
        value = _read_as_json(value, shape.types)
    if len(path) > MAX_DEPTH:
        raise ToolError(f"The arguments nest more than {MAX_DEPTH} deep.")
    if type(value) is dict:
        return _mend_object(value, shape, path)
    if type(value) is list and shape.items is not None:
        return [mend(each, shape.items, (*path, index)) for index, each in enumerate(value)]
    if type(value) is float and "number" not in shape.types and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def _read_as_json(text: str, types: frozenset[str]) -> Any:
    try:
        value = msgspec.json.decode(text.lower() if text in ("True", "False") else text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return text
    return text if value is None and "null" not in types else value


def _refuse_near_miss(name: str, shape: Shape, path: _Path) -> None:
    if shape.by_skeleton and (known := shape.by_skeleton.get(skeleton(name))):
        raise ToolError(f"Unknown argument {quoted(_dotted((*path, name)))}. Did you mean '{known}'?")


def _dotted(path: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


def _described(error: jsonschema_rs.ValidationError) -> str:
    place = f"{quoted(_dotted(error.instance_path))}: " if error.instance_path else ""
    return (place + error.message)[:_MAX_PROBLEM_LENGTH]
