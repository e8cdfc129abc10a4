"""The loop that a host runs: the user asks, and the model calls tools until it can answer."""

import contextlib
import json
import re
import sys
from collections.abc import Sequence
from concurrent.futures import Future

from mcp_types import CallToolResult, Tool

from toolhub.terminal import ClientError
from toolhub.terminal.arguments import from_json
from toolhub.terminal.connection import ServerConnection
from toolhub.terminal.describing import is_read_only, text_of
from toolhub.terminal.model import ConversationRefused, Message, Model
from toolhub.terminal.output import show

#: How much of a result the model gets, and how much the user sees.
MAX_RESULT_CHARACTERS = 100_000
SHOWN_CHARACTERS = 1000
_UNFINISHED = "Error: The user interrupted this call. It may or may not have run."


class Chat:
    def __init__(self, connection: ServerConnection, model: Model, max_steps: int) -> None:
        self._connection = connection
        self._model = model
        self._max_steps = max_steps
        self._tools = _by_function_name(connection.tools())
        self._messages: list[Message] = []
        if connection.instructions:
            self._messages.append({"role": "system", "content": connection.instructions})

    def run(self) -> None:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 - gives `input` line editing, where the system has it
        show(f"{self._model.name} has {len(self._tools)} tools. Type quit to end.")
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            while (question := input("\nYou: ").strip()).lower() not in ("quit", "exit"):
                if question:
                    self._take_turn(question)
        show(f"\nTokens in all: {self._model.used}.")

    def _take_turn(self, question: str) -> None:
        before, earlier = self._model.used, len(self._messages)
        try:
            self._tools = _by_function_name(self._connection.tools())
            self._answer(question)
        except ConversationRefused as error:
            # Forget the question, or the messages that were refused would spoil every later one too.
            del self._messages[earlier:]
            show(f"Error: {error}\nThis question is forgotten. Calls that ran are not undone.", sys.stderr)
        except ClientError as error:
            show(f"Error: {error}", sys.stderr)
        except KeyboardInterrupt:
            show("\nInterrupted.")
        if self._messages and self._messages[-1]["role"] == "user":
            self._messages.pop()
        show(f"Tokens: {self._model.used - before}.")

    def _answer(self, question: str) -> None:
        self._messages.append({"role": "user", "content": question})
        for _ in range(self._max_steps):
            reply = self._model.reply(self._messages, self._tools)
            self._messages.append(reply)
            if reply["content"]:
                show(f"Model: {reply['content']}")
            if self._model.was_cut:
                show("The answer was cut off at the model's limit on tokens.")
            if "tool_calls" not in reply:
                return
            self._run_calls(reply["tool_calls"])
        show(f"Stopped after {self._max_steps} steps. Ask it to go on, or raise --max-steps.")

    def _run_calls(self, calls: Sequence[Message]) -> None:
        """Run the model's calls. Read-only ones run concurrently, and any other runs alone."""
        # An endpoint refuses a history in which a call has no answer, so each has one from the start.
        answers = [{"role": "tool", "tool_call_id": call["id"], "content": _UNFINISHED} for call in calls]
        self._messages += answers
        running: list[tuple[str, Message, Future[CallToolResult]]] = []
        try:
            for call, answer in zip(calls, answers, strict=True):
                name = call["function"]["name"]
                alone = name in self._tools and not is_read_only(self._tools[name])
                if alone:
                    _collect(running)
                try:
                    running.append((name, answer, self._start(call["function"], ask=alone)))
                except ClientError as error:
                    _record(name, answer, f"Error: {error}")
                if alone:
                    _collect(running)
            _collect(running)
        finally:
            for *_, future in running:
                future.cancel()

    def _start(self, function: Message, *, ask: bool) -> Future[CallToolResult]:
        name, written = function["name"], function["arguments"]
        try:
            arguments = from_json(written)
        except ClientError as error:
            show(_indented(f"-> {name} {_cut(written, SHOWN_CHARACTERS)}"))
            # Some endpoints parse the history's arguments, and would refuse every later request.
            function["arguments"] = "{}"
            raise ClientError(f"{error} You wrote: {_cut(written, 200)}") from None
        function["arguments"] = json.dumps(arguments, ensure_ascii=False)
        show(_indented(f"-> {name} {function['arguments']}"))
        if name not in self._tools:
            raise ClientError("There is no tool of this name.")
        if ask and input(f"  {name} can change things. Run it? [y/N] ").strip().lower() not in ("y", "yes"):
            raise ClientError("The user declined this call, so it did not run.")
        return self._connection.start_call(self._tools[name].name, arguments)


def _collect(running: list[tuple[str, Message, Future[CallToolResult]]]) -> None:
    while running:
        name, answer, future = running[0]
        try:
            result = future.result()
            text = "Error: " * result.is_error + text_of(result)
        except ClientError as error:
            text = f"Error: {error}"
        _record(name, answer, text)
        del running[0]


def _record(name: str, answer: Message, text: str) -> None:
    answer["content"] = _cut(text, MAX_RESULT_CHARACTERS) or "(no content)"
    show(_indented(f"<- {name}: {_cut(text, SHOWN_CHARACTERS)}"))


def _indented(text: str) -> str:
    """Indent text, so that no line of a result can pass for a question or for the model's answer."""
    return "  " + text.replace("\n", "\n     | ")


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... [{len(text) - limit:,} more characters]"


def _by_function_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    """Map the tools to function names, which allow no dots and at most 64 characters."""
    named: dict[str, Tool] = {}
    for tool in tools:
        name = base = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)[:64]
        number = 1
        while name in named:
            number += 1
            name = f"{base[:58]}_{number}"
        named[name] = tool
    return named
