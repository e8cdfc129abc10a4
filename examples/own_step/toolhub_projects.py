"""A step that keeps the names of unannounced projects out of what tools send and return."""

import json
import re

from toolhub.contracts import CallInfo, Result, Step, ToolError

CODE_NAME = re.compile(r"project-[a-z]+", re.IGNORECASE)


class CodeNames(Step):
    async def before_run(self, call: CallInfo) -> None:
        if not call.read_only and CODE_NAME.search(json.dumps(call.arguments)):
            raise ToolError("The arguments name an unannounced project. Leave the name out.")

    async def after_run(self, call: CallInfo, result: Result) -> Result:
        for block in result.content:
            if block["type"] == "text":
                block["text"] = CODE_NAME.sub("[project]", block["text"])
        if result.structured is not None:
            result.structured = json.loads(CODE_NAME.sub("[project]", json.dumps(result.structured)))
        return result
