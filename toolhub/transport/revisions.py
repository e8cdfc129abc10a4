"""Decides which revision of the protocol a message speaks, and holds it to that revision's envelope."""

from mcp.shared import inbound
from mcp_types import HEADER_MISMATCH, PROTOCOL_VERSION_META_KEY, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from toolhub.calls.access import Caller
from toolhub.contracts import JsonObject
from toolhub.transport.messages import HANDSHAKE_VERSIONS, RpcError
from toolhub.transport.sessions import Session

#: What the specification assumes of a request that names no revision.
_UNNAMED = "2025-03-26"


def revision_of(message: JsonObject, named: str, session: Session | None) -> str:
    """`named` is the revision that the transport was told, if any."""
    meta = (message.get("params") or {}).get("_meta")
    if type(meta) is dict and PROTOCOL_VERSION_META_KEY in meta:
        return KNOWN_PROTOCOL_VERSIONS[-1]
    if message.get("method") == "initialize" and named not in KNOWN_PROTOCOL_VERSIONS:
        # The handshake itself settles the revision.
        return _UNNAMED
    return named or (session.version if session else _UNNAMED)


def check_revision(
    message: JsonObject, version: str, caller: Caller, raw_headers: list[tuple[bytes, bytes]] | None
) -> None:
    """From 2026-07-28 a request carries its revision itself, and over HTTP its headers must agree."""
    if version in HANDSHAKE_VERSIONS:
        return
    headers = None
    if raw_headers is not None:
        pairs = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in raw_headers if k.startswith(b"mcp-")]
        headers = dict(pairs)
        if len(headers) < len(pairs):
            raise RpcError(HEADER_MISMATCH, "An Mcp- header appears more than once.", status=400)
    if "id" in message and (version in KNOWN_PROTOCOL_VERSIONS or "_meta" in (message.get("params") or ())):
        name_param = "taskId" if message["method"] in ("tasks/get", "tasks/update", "tasks/cancel") else None
        _raise_if_rejected(inbound.classify_inbound_request(message, headers=headers, name_param=name_param))
    else:
        _raise_if_rejected(inbound.unsupported_protocol_version_rejection(version))
    if headers is not None and message.get("method") == "tools/call" and "id" in message:
        _check_mirrored_arguments(message["params"], caller, headers)


def _check_mirrored_arguments(params: JsonObject, caller: Caller, headers: dict[str, str]) -> None:
    name, arguments = params.get("name"), params.get("arguments") or {}
    offer = caller.tenant.offers.get(name) if type(name) is str else None
    if offer and offer.mirrors_arguments and type(arguments) is dict and caller.why_not(offer) is None:
        _raise_if_rejected(inbound.validate_mcp_param_headers(offer.spec.input_schema, arguments, headers))


def _raise_if_rejected(verdict: object) -> None:
    if isinstance(verdict, inbound.InboundLadderRejection):
        data = verdict.data
        if verdict.code == UNSUPPORTED_PROTOCOL_VERSION:
            data = data | {"supported": KNOWN_PROTOCOL_VERSIONS[::-1]}
        raise RpcError(verdict.code, f"{verdict.message}.", status=400, data=data)
