"""Holds a tool's requests for input until its host comes back to answer them."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from toolhub.contracts import JsonObject, ToolError

#: A host may take this long to give input.
INPUT_SECONDS = 600


class InputRequests:
    """The open requests of one call. `asked` is called whenever one is added or withdrawn."""

    def __init__(self, asked: Callable[[], None]) -> None:
        self.open: dict[str, JsonObject] = {}
        self._asked = asked
        self._answers: dict[str, asyncio.Future[Any]] = {}

    async def ask(self, requests: Mapping[str, JsonObject]) -> Mapping[str, JsonObject]:
        shown = {}
        for key, request in requests.items():
            # A host ignores a key that it has already answered, so a repeated key gets a suffix.
            shown[key] = name = f"{key}.{len(self._answers)}" if key in self._answers else key
            self.open[name], self._answers[name] = request, asyncio.get_running_loop().create_future()
        self._asked()
        try:
            answers = {key: await self._answers[name] for key, name in shown.items()}
        finally:
            if [self.open.pop(name) for name in shown.values() if name in self.open]:
                self._asked()
        if not all(isinstance(each, dict) for each in answers.values()):
            raise ToolError("The host did not give the input that was asked for.")
        return answers

    def answer(self, responses: Mapping[str, Any]) -> None:
        """Take a host's responses. Unknown keys are ignored, and a response that is not an object fails its request."""
        for name in responses.keys() & self.open.keys():
            del self.open[name]
            if not self._answers[name].done():
                self._answers[name].set_result(responses[name])
