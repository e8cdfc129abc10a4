"""Requests for input that wait for a host which is not being spoken to just now."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from toolhub.contracts import JsonObject, ToolError

#: How long a host may take to give input.
INPUT_SECONDS = 600


class Questions:
    """`asked` is called whenever `open` gains or loses one that was not answered."""

    def __init__(self, asked: Callable[[], None]) -> None:
        self.open: dict[str, JsonObject] = {}
        self._asked = asked
        self._answers: dict[str, asyncio.Future[Any]] = {}

    async def ask(self, requests: Mapping[str, JsonObject]) -> Mapping[str, JsonObject]:
        shown = {}
        for key, request in requests.items():
            # A host takes a key that it has seen for a question that it has answered.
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
        """What nobody asked for is ignored. A response that is no object fails its question."""
        for name in responses.keys() & self.open.keys():
            del self.open[name]
            if not self._answers[name].done():
                self._answers[name].set_result(responses[name])
