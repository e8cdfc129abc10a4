"""The kind `script`: a short Python script, written by an admin, that becomes one tool and calls others."""

import ast
import keyword
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import Field, JsonValue

from toolhub.contracts import CallContext, Config, JsonObject, Kind, Mark, Placement, ToolError, ToolSpec, ToolUse
from toolhub.kinds.script.running import DEFAULT_SECONDS, MAX_CODE, Interpreter


class ScriptTool(Config):
    description: Annotated[str, Field(min_length=1), Mark.LONG_TEXT]
    """What the model reads."""
    input_schema: dict[str, JsonValue] = {"type": "object", "properties": {}}
    """A JSON Schema. Each property becomes a variable of the script."""
    code: Annotated[str, Field(min_length=1, max_length=MAX_CODE), Mark.LONG_TEXT]
    """Python. `await call("source/tool", name=value)` calls a tool, and `return` gives the answer."""
    read_only: bool = False
    """The script can then call only read-only tools, and read-only keys may use it."""
    timeout: Annotated[float, Field(gt=0, le=3600)] = DEFAULT_SECONDS
    """Seconds for the whole script, calls included. Above the default, it runs as a job."""


class ScriptConfig(Config):
    tools: Annotated[dict[str, ScriptTool], Field(min_length=1)]
    """The scripts, by the name of the tool that each becomes."""

    def tools_used(self) -> Iterator[ToolUse]:
        for name, tool in self.tools.items():
            for called, line in _called_tools(tool.code):
                yield ToolUse(called, ("tools", name, "code"), line)


def _called_tools(code: str) -> Iterator[tuple[str, int]]:
    """Return the tools that a script names literally. A computed name is checked when it is called."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="call"), args=[ast.Constant(value=str(name)) as first, *_]):
                yield name, first.lineno


class Script(Kind[ScriptConfig]):
    title = "Script"
    config_type = ScriptConfig

    def __init__(self, config: ScriptConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._interpreter = Interpreter()

    async def list_tools(self) -> Sequence[ToolSpec]:
        for name, tool in self.config.tools.items():
            if "call" in _properties(tool):
                raise ToolError(f"The script '{name}' has an argument named 'call'. Rename it.")
            if problem := await self._interpreter.syntax_problem(tool.code):
                raise ToolError(f"The script '{name}' has a syntax error at {problem}")
        return [
            ToolSpec(
                name=name,
                description=tool.description,
                input_schema=tool.input_schema,
                read_only=tool.read_only,
                calls_tools=True,
                slow=tool.timeout > DEFAULT_SECONDS,
            )
            for name, tool in self.config.tools.items()
        ]

    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> str:
        script = self.config.tools[tool.name]
        variables = {
            name: arguments.get(name, each.get("default") if isinstance(each, dict) else None)
            for name, each in _properties(script).items()
            if name.isidentifier() and not keyword.iskeyword(name)
        }
        return await self._interpreter.run(script.code, {"arguments": arguments} | variables, script.timeout, context)

    async def close(self) -> None:
        await self._interpreter.close()


def _properties(tool: ScriptTool) -> dict[str, Any]:
    properties = tool.input_schema.get("properties")
    return properties if isinstance(properties, dict) else {}


KIND = Script
