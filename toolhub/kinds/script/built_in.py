"""The built-in source `scripts`, whose one tool lets the model send a script itself."""

from collections.abc import Sequence

from toolhub.contracts import CallContext, Config, JsonObject, Kind, Placement, ToolSpec
from toolhub.kinds.script.running import DEFAULT_SECONDS, MAX_CALLS, MAX_CODE, Interpreter

RUN_SCRIPT = ToolSpec(
    name="run_script",
    description=(
        "Run a short Python script that calls your other tools and returns only what matters. "
        '`await call("tool_name", arg=value)` answers a tool\'s text, or its structured content, and raises '
        "RuntimeError when it fails. Use asyncio.gather for calls side by side, and json, re, math and datetime. "
        f"`return` the answer. No files or network; at most {MAX_CALLS} calls and {DEFAULT_SECONDS} seconds."
    ),
    input_schema={
        "type": "object",
        "properties": {"code": {"type": "string", "minLength": 1, "maxLength": MAX_CODE}},
        "required": ["code"],
    },
    calls_tools=True,
)


class Scripts(Kind[Config]):
    title = "Scripts"
    built_in = True

    def __init__(self, config: Config, placement: Placement) -> None:
        super().__init__(config, placement)
        self._interpreter = Interpreter()

    async def list_tools(self) -> Sequence[ToolSpec]:
        return [RUN_SCRIPT]

    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> str:
        return await self._interpreter.run(arguments["code"], {}, DEFAULT_SECONDS, context)

    async def close(self) -> None:
        await self._interpreter.close()


KIND = Scripts
