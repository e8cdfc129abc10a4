"""Answers one request from the method table, whichever transport brought it."""

import asyncio
import functools
from typing import Any

import msgspec
from mcp_types import (
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    SERVER_INFO_META_KEY,
)
from mcp_types.methods import validate_client_request
from pydantic import ValidationError

from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.pipeline import log_refusal, new_entry
from toolhub.calls.refusals import Refusal
from toolhub.contracts import JsonObject
from toolhub.models import Outcome
from toolhub.spelling import quoted
from toolhub.transport.messages import Request, RpcError, as_rpc_error
from toolhub.transport.methods import NOTIFICATIONS, REQUEST_TYPES, REQUESTS
from toolhub.transport.methods.lifecycle import SERVER_INFO, cancellation_topic

_RESULT_META = {SERVER_INFO_META_KEY: SERVER_INFO}
_ANY_CALL = {"name": "", "arguments": {}}
_LONGEST_REMEMBERED = 2000


async def dispatch(request: Request) -> JsonObject | None:
    """The response; None for a notification, or a request that the host cancelled. Raises RpcError."""
    if request.id is None:
        if hear := NOTIFICATIONS.get(request.method):
            await hear(request)
        return None
    answer = REQUESTS.get(request.method)
    if answer is None or (request.method, request.version) not in REQUEST_TYPES:
        message = f"Toolhub has no method {quoted(request.method)} in revision {request.version}."
        raise RpcError(METHOD_NOT_FOUND, message, status=404 if request.modern else 200)
    try:
        _validate(request.method, request.version, request.params)
    except ValidationError as error:
        raise malformed(request.hub, request.caller, _invalid_params(request, error)) from None
    try:
        if request.session is None:
            result = await answer(request)
        else:
            with _Cancellable(request.hub, cancellation_topic(request.session, request.id)) as scope:
                result = await answer(request)
            if scope.cancelled:
                return None
    except Exception as error:
        raise as_rpc_error(error) from None
    if request.modern:
        result.setdefault("resultType", "complete")
        result["_meta"] = result["_meta"] | _RESULT_META if "_meta" in result else _RESULT_META
    return {"jsonrpc": "2.0", "id": request.id, "result": result}


def _validate(method: str, version: str, params: JsonObject) -> None:
    """A host's calls mostly differ only in name and arguments, so the verdict on the rest is remembered."""
    if method == "tools/call" and type(params.get("name")) is str and type(params.get("arguments")) is dict:
        rest = msgspec.json.encode(params | _ANY_CALL)
        if len(rest) <= _LONGEST_REMEMBERED:
            _validate_call(version, rest)
            return
    validate_client_request(method, version, params, surface=REQUEST_TYPES)


@functools.lru_cache(maxsize=256)
def _validate_call(version: str, params: bytes) -> None:
    validate_client_request("tools/call", version, msgspec.json.decode(params), surface=REQUEST_TYPES)


def malformed(hub: Hub, caller: Caller, error: RpcError) -> RpcError:
    """Log a request that could not be understood."""
    log_refusal(hub, new_entry(caller), Refusal(Outcome.INVALID, error.message))
    return error


def _invalid_params(request: Request, error: ValidationError) -> RpcError:
    first = error.errors(include_input=False)[0]
    place = ".".join(map(str, first["loc"][:4]))
    status = 400 if request.modern and "_meta" in first["loc"] else 200
    return RpcError(INVALID_PARAMS, f"Invalid {quoted(place)}: {first['msg']}.", status=status)


class _Cancellable:
    """Ends the block quietly when a message comes on a topic."""

    def __init__(self, hub: Hub, topic: str) -> None:
        self._bus = hub.bus
        self._topic = topic
        self.cancelled = False

    def __enter__(self) -> "_Cancellable":
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._bus.listen(self._topic, self._cancel)
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> bool:
        self._bus.leave(self._topic, self._cancel)
        return self.cancelled and self._task.uncancel() == 0 and kind is asyncio.CancelledError

    def _cancel(self, message: Any) -> None:
        if not self.cancelled:
            self.cancelled = True
            self._task.cancel()
