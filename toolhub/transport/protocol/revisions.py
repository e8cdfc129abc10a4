"""Decides which revision of the protocol a message speaks, and checks that revision's envelope."""

import base64

import msgspec

from toolhub.contracts import JsonObject
from toolhub.contracts.protocol import (
    HEADER_MISMATCH,
    KNOWN_PROTOCOL_VERSIONS,
    LATEST_PROTOCOL_VERSION,
    MODERN_PROTOCOL_VERSIONS,
    PROTOCOL_VERSION_META_KEY,
    UNSUPPORTED_PROTOCOL_VERSION,
)
from toolhub.runtime.access import Caller
from toolhub.transport.protocol.asgi_types import Headers
from toolhub.transport.protocol.messages import RpcError, invalid
from toolhub.transport.protocol.params import ModernMeta
from toolhub.transport.protocol.sessions import Session

#: The specification assumes this revision for a request that names none.
_UNNAMED = "2025-03-26"
#: For each method, the header Mcp-Name repeats this parameter.
_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId"),
}


def revision_of(message: JsonObject, named: str, session: Session | None) -> str:
    """Return a message's revision. `named` is the one that the transport was told, if any."""
    meta = (message.get("params") or {}).get("_meta")
    if type(meta) is dict and PROTOCOL_VERSION_META_KEY in meta:
        return LATEST_PROTOCOL_VERSION
    if named in KNOWN_PROTOCOL_VERSIONS:
        return named
    if message.get("method") == "initialize":
        # The handshake itself settles the revision.
        return _UNNAMED
    if named:
        raise _unsupported(named)
    return session.version if session else _UNNAMED


def check_modern(
    method: str, params: JsonObject, caller: Caller, raw_headers: list[tuple[bytes, bytes]] | None
) -> None:
    """From 2026-07-28 a request carries its revision itself, and over HTTP its headers must agree."""
    try:
        version = msgspec.convert(params.get("_meta"), ModernMeta).version
    except msgspec.ValidationError as error:
        raise invalid("_meta", error, status=400) from None
    headers = None if raw_headers is None else _agreeing(raw_headers, version, method, params)
    if version not in MODERN_PROTOCOL_VERSIONS:
        raise _unsupported(version)
    if headers is not None and method == "tools/call":
        _check_mirrored_arguments(params, caller, headers)


def _agreeing(raw_headers: list[tuple[bytes, bytes]], version: str, method: str, params: JsonObject) -> Headers:
    """A proxy may route by the headers, so they must say what the body does."""
    headers = dict(raw_headers)
    if len(headers) < len(raw_headers) and len(own := [k for k, _ in raw_headers if k[:4] == b"mcp-"]) > len(set(own)):
        problem = "An Mcp- header appears more than once."
    elif headers.get(b"mcp-protocol-version") != version.encode():
        problem = "The header MCP-Protocol-Version must give the revision that _meta does."
    elif headers.get(b"mcp-method") != method.encode():
        problem = "The header Mcp-Method must give the request's method."
    elif (
        method in _NAMED_BY
        and type(name := params.get(_NAMED_BY[method])) is str
        and not _gives(headers.get(b"mcp-name"), name)
    ):
        problem = f"The header Mcp-Name must give the request's '{_NAMED_BY[method]}'."
    else:
        return headers
    raise RpcError(HEADER_MISMATCH, problem, status=400)


def _gives(header: bytes | None, name: str) -> bool:
    if header and header.startswith(b"=?base64?") and header.endswith(b"?="):
        return header[9:-2] == base64.b64encode(name.encode())
    return header == name.encode() and name.isascii()


def _check_mirrored_arguments(params: JsonObject, caller: Caller, headers: Headers) -> None:
    name, arguments = params.get("name"), params.get("arguments") or {}
    tool = caller.tenant.by_name.get(name) if type(name) is str else None
    if tool and tool.mirrors_arguments and type(arguments) is dict and caller.why_not(tool) is None:
        # This is imported late. Mostly hosted servers' tools mirror arguments, and those have loaded the SDK already.
        from mcp.shared.inbound import validate_mcp_param_headers

        texts = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers.items()}
        if rejection := validate_mcp_param_headers(tool.spec.input_schema, arguments, texts):
            raise RpcError(rejection.code, f"{rejection.message}.", status=400)


def _unsupported(version: str) -> RpcError:
    data = {"supported": KNOWN_PROTOCOL_VERSIONS[::-1], "requested": version}
    return RpcError(UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version.", status=400, data=data)
