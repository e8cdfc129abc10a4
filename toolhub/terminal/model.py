"""A model behind an OpenAI-compatible endpoint, and the tokens that it has used."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import openai
from mcp_types import Tool

from toolhub.terminal import ClientError
from toolhub.terminal.endpoint import Endpoint

Message = dict[str, Any]


@dataclass(frozen=True)
class Tokens:
    read: int = 0
    written: int = 0

    def __sub__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.read - other.read, self.written - other.written)

    def __str__(self) -> str:
        return f"{self.read:,} in, {self.written:,} out" if self.read or self.written else "none reported"


class ConversationRefused(ClientError):
    """The endpoint refused the conversation itself, for example because it is too long."""


class Model:
    def __init__(self, endpoint: Endpoint, name: str) -> None:
        self.name = name
        self.used = Tokens()
        #: Whether the last reply ran into a limit on tokens.
        self.was_cut = False
        self._endpoint = endpoint
        # A local server needs no key, but the library insists on one.
        self._client = openai.OpenAI(base_url=str(endpoint.url), api_key=endpoint.key or "none")

    def reply(self, messages: Sequence[Message], tools: Mapping[str, Tool]) -> Message:
        """Return the model's next message.

        A vendor's own fields are kept, since DeepSeek wants its reasoning sent back.
        """
        request: dict[str, Any] = {"model": self.name, "messages": messages}
        if tools:
            request["tools"] = [_function(name, tool) for name, tool in tools.items()]
        try:
            completion = self._client.chat.completions.create(**request)
            message: Message = completion.choices[0].message.to_dict(exclude_none=True, warnings=False)
            calls = [_normalised(call) for call in message.pop("tool_calls", ())]
        except openai.APIConnectionError:
            raise ClientError(f"Cannot reach the model at {self._endpoint}. Check --base-url.") from None
        except openai.APIStatusError as error:
            said = error.message.replace(self._endpoint.key, "***") if self._endpoint.key else error.message
            advice = " Check OPENAI_API_KEY." if error.status_code == 401 else ""
            kind = ConversationRefused if error.status_code in (400, 413, 422) else ClientError
            raise kind(f"The model's endpoint refused: {said[:500]}{advice}") from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise ClientError(f"{self._endpoint} did not answer with a chat completion. Check --base-url.") from None
        self.was_cut = completion.choices[0].finish_reason == "length"
        if usage := completion.usage:
            read, written = usage.prompt_tokens or 0, usage.completion_tokens or 0
            self.used = Tokens(self.used.read + read, self.used.written + written)
        return {"content": "", **message, "role": "assistant"} | ({"tool_calls": calls} if calls else {})


def _function(name: str, tool: Tool) -> Message:
    # MCP lets a tool without arguments leave out `properties`, and OpenAI does not.
    parameters: Message = {"properties": {}} | tool.input_schema
    function = {"name": name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}


def _normalised(call: Message) -> Message:
    """Normalise a tool call. Some local servers leave out its id, or give its arguments as an object."""
    arguments = call["function"].get("arguments", "")
    function = {
        "name": str(call["function"].get("name", "")),
        "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
    }
    return call | {"id": call.get("id") or f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
