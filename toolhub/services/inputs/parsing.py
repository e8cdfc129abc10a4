"""Validates an input, and turns pydantic's errors into messages for people."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
)
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, core_schema

from toolhub.schemas.shapes import Shape
from toolhub.services.errors import Invalid, Problem
from toolhub.wording import did_you_mean

_ModelT = TypeVar("_ModelT", bound=BaseModel)
_PLAIN_WORDS = {
    "too_short": "Give at least {min_length} entries.",
    "too_long": "Give at most {max_length} entries.",
    "string_too_short": "Write at least {min_length} characters.",
    "string_too_long": "Write at most {max_length} characters.",
    "string_pattern_mismatch": "This is not written in a form that the field takes. See its description.",
    "string_type": "Give a text.",
    "greater_than": "Give a number above {gt}.",
    "greater_than_equal": "Give {ge} or more.",
    "less_than": "Give a number below {lt}.",
    "less_than_equal": "Give {le} or less.",
    "literal_error": "Choose {expected}.",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "Give a whole number."),
    **dict.fromkeys(("float_type", "float_parsing"), "Give a number."),
    **dict.fromkeys(("bool_type", "bool_parsing"), "Give true or false."),
}


class Input(BaseModel):
    # A process uses few of these, so each is built at its first use.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)
    #: A form shows these fields first, each with an example, and folds the other optional ones. Empty, it folds none.
    main_fields: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def values_of(cls, row: object) -> dict[str, Any]:
        """Return a stored row's values for these fields."""
        return {name: getattr(row, name) for name in cls.model_fields}

    def applied_to(self, row: object) -> dict[str, Any]:
        """Return a stored row's values for these fields, with those that were given here in their place."""
        return self.values_of(row) | self.model_dump(exclude_unset=True)


class PlainSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """A title would only repeat the field's name, and a model would pay tokens to read it."""
        return False

    def dict_schema(self, schema: core_schema.DictSchema) -> dict[str, Any]:
        """With `patternProperties`, a key that does not match would be allowed, and its value unchecked."""
        described = super().dict_schema(schema)
        for pattern, values in described.pop("patternProperties", {}).items():
            described |= {"propertyNames": {"pattern": pattern}, "additionalProperties": values}
        return described


@cache
def shape_of(model: type[BaseModel]) -> Shape:
    schema = model.model_json_schema(schema_generator=PlainSchema)
    return Shape(schema, schema)


def parse(model: type[_ModelT], data: Mapping[str, Any], *, also_known: tuple[str, ...] = ()) -> _ModelT:
    """Validate, or raise Invalid. No message repeats a value, which could be a secret."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first, *rest = (_problem(model, each, also_known) for each in error.errors(include_input=False)[:20])
        raise Invalid(first.message, *first.path, more=rest) from None


def _problem(model: type[BaseModel], error: ErrorDetails, also_known: tuple[str, ...]) -> Problem:
    path = tuple(part for part in error["loc"] if part != "[key]")
    match error["type"]:
        case "extra_forbidden":
            known = [*_fields_at(model, path[:-1]), *(also_known if len(path) == 1 else ())]
            hint = did_you_mean(str(path[-1]), known) or f" The fields are: {', '.join(known)}."
            return Problem(path, f"Unknown field.{hint}")
        case "missing":
            return Problem(path, "This field is required.")
        case "model_type" | "dict_type":
            return Problem(path, "Give a mapping of names to values.")
        case "list_type":
            return Problem(path, "Give a list, such as [a, b].")
        case "value_error":
            return Problem(path, str(error["ctx"]["error"]))
        case "too_short" | "string_too_short" if error["ctx"]["min_length"] == 1:
            return Problem(path, "Add at least one." if error["type"] == "too_short" else "This cannot be empty.")
        case "string_pattern_mismatch" if error["ctx"]["pattern"] == r"\S":
            return Problem(path, "This cannot be empty.")
        case known_type if known_type in _PLAIN_WORDS:
            limits = {
                name: f"{each:,.12g}" if type(each) in (int, float) else each
                for name, each in error.get("ctx", {}).items()
            }
            return Problem(path, _PLAIN_WORDS[known_type].format_map(limits))
    return Problem(path, error["msg"].rstrip(".") + ".")


def _fields_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    shape = shape_of(model)
    for part in path:
        shape = shape.properties.get(str(part)) or shape.other_properties or shape.items or shape
    return list(shape.properties)
