"""What each service takes. The admin, the API and the manifest are all checked against these."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import ErrorDetails

from toolhub.calls.limits import Rate
from toolhub.calls.shapes import Shape
from toolhub.models.sources import MAX_TOOL_NAME
from toolhub.models.tenants import DEFAULT_RATE_LIMIT
from toolhub.services.errors import Invalid, Problem
from toolhub.spelling import did_you_mean

_ModelT = TypeVar("_ModelT", bound=BaseModel)


def _matching(pattern: str, advice: str) -> tuple[AfterValidator, WithJsonSchema]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check), WithJsonSchema({"type": "string", "pattern": f"^(?:{pattern})$"})


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("The text holds a NUL character. Remove it.")
    return text


Text = Annotated[str, Field(max_length=20_000), AfterValidator(_storable)]
Label = Annotated[str, Field(max_length=100), AfterValidator(_storable)]
Pattern = Annotated[str, Field(min_length=1, max_length=260), AfterValidator(_storable)]
Slug = Annotated[
    str,
    *_matching(r"[a-z0-9][a-z0-9_-]{0,49}", "Use up to 50 small letters, digits, - and _, such as 'data-team'."),
]
Name = Annotated[
    str,
    *_matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}", "Use up to 50 letters, digits, - and _, such as 'billing'."),
]
RootName = Annotated[str, *_matching(r"\w[\w.-]{0,49}", "Use up to 50 letters, digits, -, _ and dots, such as 'docs'.")]
ToolName = Annotated[
    str,
    *_matching(rf"[A-Za-z0-9_-]{{0,{MAX_TOOL_NAME}}}", f"Use up to {MAX_TOOL_NAME} letters, digits, - and _."),
]
Prefix = Annotated[str, *_matching(r"[A-Za-z0-9_-]{0,30}", "Use up to 30 letters, digits, - and _.")]
RateText = Annotated[str, AfterValidator(lambda text: str(Rate.parse(text)))]
OptionalRateText = Annotated[str, AfterValidator(lambda text: text and str(Rate.parse(text)))]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def values_of(cls, row: object) -> dict[str, Any]:
        """A stored row's values for these fields."""
        return {name: getattr(row, name) for name in cls.model_fields}


class RootSettings(Input):
    path: Text = ""
    """A folder on the server. Leave it out for a folder that Toolhub makes and keeps."""
    writable: bool = False
    """Whether tools may change its files."""


class NewRoot(RootSettings):
    name: RootName
    """What the model calls this folder."""


class TenantSettings(Input):
    name: Label = ""
    """Shown to people. The slug, if left out."""
    instructions: Text = ""
    """Given to the model when a host connects."""
    rate_limit: RateText = DEFAULT_RATE_LIMIT
    """For each key, such as 600/minute."""
    suspended: bool = False
    """A suspended tenant's keys are all refused."""


class NewTenant(TenantSettings):
    slug: Slug
    """Names the tenant in its URL. It cannot change."""
    tools: list[Pattern] = []
    """Each is `source/tool`, and may hold `*`. `source/*` also covers the source's later tools."""
    roots: dict[RootName, RootSettings] = {}
    """Folders for the file tools, by name. The first is the default."""


class GrantTerms(Input):
    enabled: bool = True
    """Whether the tenant's keys may use the tool."""
    name: ToolName = ""
    """The tool's name for this tenant, in place of its own."""
    description: Text = ""
    """What the model reads, in place of the tool's own description."""
    rate_limit: OptionalRateText = ""
    """For all the tenant's keys together, such as 10/minute."""
    fixed_arguments: dict[str, JsonValue] = {}
    """Arguments that every call gets, and that the model neither sees nor overrides."""


class NewKey(Input):
    name: Label = ""
    """Says who or what holds the key."""
    tools: Annotated[list[Pattern], Field(max_length=500)] = []
    """Narrows the key to tools that match `source/tool` or a tool's name. `*` matches anything."""
    read_only: bool = False
    """Narrows the key to tools that change nothing."""
    expires_at: AwareDatetime | None = None
    """When the key stops working."""


class SourceSettings(Input):
    """Any further fields are the settings of the kind."""

    kind: Label
    """The type of source. It cannot change."""
    prefix: Prefix = ""
    """Put before each tool's name, as `prefix_name`."""
    enabled: bool = True
    """A disabled source's tools are offered to nobody."""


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
        case "value_error":
            return Problem(path, str(error["ctx"]["error"]))
    return Problem(path, error["msg"].rstrip(".") + ".")


def _fields_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    schema = model.model_json_schema()
    shape = Shape(schema, schema)
    for part in path:
        shape = shape.properties.get(str(part)) or shape.other_properties or shape.items or shape
    return list(shape.properties)
