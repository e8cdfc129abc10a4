"""A kind for tests, installed through the entry point as another package's would be."""

import asyncio
import json
import os
from pathlib import Path
from typing import Annotated

from toolhub.contracts import Config, Kind, Mark, Result, ToolError, ToolSpec

WRONG_ANSWERS = {
    "none": None,
    "dict": {"total": 3},
    "text as content": Result("done"),
    "number as text": Result([{"type": "text", "text": 3}]),
    "no json": Result([], structured={"at": object()}),
}


class ProbeConfig(Config):
    address: Annotated[str, Mark.ADDRESS] = ""
    token: Annotated[str, Mark.SECRET] = ""
    headers: Annotated[dict[str, str], Mark.CONNECTION] = {}
    journal: Annotated[str, Mark.HOST_PATH] = ""
    """A file to which the source appends what happens to it."""
    hold: bool = False
    tools: dict[str, dict] = {"echo": {}}
    """ToolSpec fields, and `does`: echo, wait, leak, fail, crash, misanswer, "fail early" or "crash early"."""

    def holds_changes(self):
        return self.hold


class Probe(Kind[ProbeConfig]):
    title = "Probe"
    config_type = ProbeConfig

    async def list_tools(self):
        defaults = {"description": "A probe.", "input_schema": {"type": "object"}, "read_only": True}
        return [
            ToolSpec(
                name=name,
                details={"does": fields.get("does", "echo")},
                **(defaults | {key: value for key, value in fields.items() if key != "does"}),
            )
            for name, fields in self.config.tools.items()
        ]

    async def is_slow(self, tool, arguments, context):
        if tool.details["does"].endswith(" early"):
            await self.run(tool, arguments, context)
        return True

    async def run(self, tool, arguments, context):
        match tool.details["does"].removesuffix(" early"):
            case "misanswer":
                return WRONG_ANSWERS[arguments["with"]]
            case "wait":
                return await self._wait(arguments.get("tag", ""), arguments["seconds"], context)
            case "leak":
                return f"{self.config.token} {self.config.headers} {self.config.address}"
            case "fail":
                raise ToolError(f"The service refused {self.config.token}.")
            case "crash":
                raise RuntimeError(f"boom {self.config.token}")
        return json.dumps({"source": self.placement.source_name, "arguments": arguments})

    async def _wait(self, tag, seconds, context):
        self._note(f"started {tag}")
        try:
            for step in (1, 2):
                context.host.progress(step, 2, f"step {step}")
                await asyncio.sleep(seconds / 2)
        except asyncio.CancelledError:
            self._note(f"cancelled {tag}")
            raise
        self._note(f"finished {tag}")
        return f"waited in {os.getpid()}"

    async def close(self):
        if self.placement.tenant_id:
            self._note("closed")

    def _note(self, line):
        if self.config.journal:
            with Path(self.config.journal).open("a") as journal:
                journal.write(line + "\n")
