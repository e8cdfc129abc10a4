"""Turns annotated async functions into tools."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar, TypeVar

from pydantic import ConfigDict, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from toolhub.contracts.calls import CallContext, Preview, Result
from toolhub.contracts.config import Config
from toolhub.contracts.kinds import Kind
from toolhub.contracts.tools import JsonObject, ToolSpec

ToolFunction = Callable[..., Awaitable[Result | str]]
_F = TypeVar("_F", bound=ToolFunction)


class _CompactSchema(GenerateJsonSchema):
    """Leaves out what costs the model context and tells it nothing: titles and nulls."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def input_schema(function: ToolFunction) -> JsonObject:
    """Return the schema of a function's parameters, after its first."""
    fields: dict[str, Any] = {
        each.name: (each.annotation, ... if each.default is each.empty else each.default)
        for each in list(inspect.signature(function).parameters.values())[1:]
    }
    model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
    schema = model.model_json_schema(schema_generator=_CompactSchema)
    del schema["title"]
    return schema


class Toolset:
    """Functions that take a CallContext and then their arguments. The docstring is the description."""

    def __init__(self) -> None:
        self.functions: dict[str, ToolFunction] = {}
        self._traits: dict[str, dict[str, Any]] = {}

    def tool(self, **traits: Any) -> Callable[[_F], _F]:
        """Register a function. `traits` are fields of ToolSpec."""

        def register(function: _F) -> _F:
            self.functions[function.__name__] = function
            self._traits[function.__name__] = traits
            return function

        return register

    def specs(self) -> list[ToolSpec]:
        return [
            ToolSpec(
                name=name,
                description=" ".join((function.__doc__ or "").split()),
                input_schema=input_schema(function),
                **{"open_world": False, **self._traits[name]},
            )
            for name, function in self.functions.items()
        ]


class BuiltIn(Kind[Config]):
    """A kind with no settings, whose tools are a Toolset."""

    built_in = True
    toolset: ClassVar[Toolset]

    async def list_tools(self) -> Sequence[ToolSpec]:
        return self.toolset.specs()

    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> Result | str:
        return await self.toolset.functions[tool.name](context, **arguments)

    async def preview(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> Preview | str:
        if "dry_run" not in tool.input_schema.get("properties", ()):
            return ""
        answer = await self.run(tool, arguments | {"dry_run": True}, context)
        return answer if isinstance(answer, str) else answer.text
