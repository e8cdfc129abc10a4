"""The names, texts and rates that inputs are made of."""

import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
)

from toolhub.contracts.tools import MAX_TOOL_NAME
from toolhub.runtime.limits import Rate


def matching(pattern: str, advice: str) -> tuple[AfterValidator, WithJsonSchema]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    # In a JSON Schema \w is ASCII alone, so such a pattern would refuse names that are allowed.
    published = {} if r"\w" in pattern else {"pattern": f"^(?:{pattern})$"}
    return AfterValidator(check), WithJsonSchema({"type": "string", **published})


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("The text holds a NUL character. Remove it.")
    return text


def _no_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Give a number, or leave the field out.")
    return value


#: Pydantic takes `false` for 0, so a quota that was meant to be off would refuse every call.
REJECT_BOOL = BeforeValidator(_no_switch)
Text = Annotated[str, Field(max_length=20_000), AfterValidator(_storable)]
Label = Annotated[str, Field(max_length=100), AfterValidator(_storable)]
Pattern = Annotated[str, Field(min_length=1, max_length=260), AfterValidator(_storable)]
Slug = Annotated[
    str,
    *matching(r"[a-z0-9][a-z0-9_-]{0,49}", "Use up to 50 small letters, digits, - and _, such as 'data-team'."),
]
Name = Annotated[
    str,
    *matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}", "Use up to 50 letters, digits, - and _, such as 'billing'."),
]
RootName = Annotated[str, *matching(r"\w[\w.-]{0,49}", "Use up to 50 letters, digits, -, _ and dots, such as 'docs'.")]
ToolName = Annotated[
    str,
    *matching(rf"[A-Za-z0-9_-]{{0,{MAX_TOOL_NAME}}}", f"Use up to {MAX_TOOL_NAME} letters, digits, - and _."),
]
Prefix = Annotated[str, *matching(r"[A-Za-z0-9_-]{0,30}", "Use up to 30 letters, digits, - and _.")]
RateText = Annotated[str, AfterValidator(lambda text: str(Rate.parse(text)))]
OptionalRateText = Annotated[str, AfterValidator(lambda text: text and str(Rate.parse(text)))]
