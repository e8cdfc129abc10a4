"""What a way to a server is to the SDK, which speaks JSON-RPC on it."""

import json
from abc import ABC, abstractmethod
from typing import Self

import mcp_types as types
import msgspec
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from toolhub.guards.children.launching import MAX_LINE_BYTES

TOO_LARGE = f"The server sent a message larger than {MAX_LINE_BYTES >> 20} MB."


class Link(ABC):
    """Both of the SDK's streams. Any failure, and the end of the messages too, is a ToolError."""

    has_headers = False

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self) -> None:
        """Also after `open` has failed."""

    @abstractmethod
    async def send(self, item: SessionMessage) -> None: ...

    @abstractmethod
    async def __anext__(self) -> SessionMessage: ...

    def __aiter__(self) -> Self:
        return self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        return


def encode(message: types.JSONRPCMessage) -> bytes:
    return types.jsonrpc_message_adapter.dump_json(message, by_alias=True, exclude_unset=True)


def decode(data: bytes) -> types.JSONRPCMessage | None:
    """None for what is no message. A response that cannot be read still ends its request, as an error."""
    try:
        # pydantic's own reader takes six times as long over a large result.
        return types.jsonrpc_message_adapter.validate_python(msgspec.json.decode(data), by_name=False)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    try:
        found = json.loads(data.decode("utf-8-sig", "replace"))
        # JavaScript writes half a surrogate pair when a server cuts a text short.
        mended = json.dumps(found, ensure_ascii=False).encode(errors="replace")
        return types.jsonrpc_message_adapter.validate_json(mended, by_name=False)
    except ValidationError:
        match found:
            case {"jsonrpc": _, "id": request_id} if type(request_id) is int and "method" not in found:
                error = types.ErrorData(code=types.INTERNAL_ERROR, message="The server's answer is not valid JSON-RPC.")
                return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error)
    except (ValueError, RecursionError):
        pass
    return None
