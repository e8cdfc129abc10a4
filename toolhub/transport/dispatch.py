"""Answers one request from the method table, whichever transport brought it."""

import asyncio
from contextlib import nullcontext
from typing import Any

import msgspec

from toolhub.calls.recording import record_refusal
from toolhub.contracts import JsonObject
from toolhub.contracts.protocol import METHOD_NOT_FOUND, SERVER_INFO_META_KEY
from toolhub.models import Outcome
from toolhub.runtime.access import Caller
from toolhub.runtime.errors import Refusal
from toolhub.runtime.hub import Hub
from toolhub.transport.allowances import Allowance
from toolhub.transport.methods import NOTIFICATIONS, REQUESTS
from toolhub.transport.methods.lifecycle import SERVER_INFO, cancellation_topic
from toolhub.transport.protocol.messages import RETIRED_CODES, Request, RpcError, as_rpc_error, invalid
from toolhub.transport.protocol.params import Meta
from toolhub.wording import quoted

_RESULT_META = {SERVER_INFO_META_KEY: SERVER_INFO}
_IDLE = nullcontext()


async def dispatch(request: Request, allowance: Allowance) -> JsonObject | None:
    """Return the response, or None for a notification or a cancelled request. Raise RpcError for a failure."""
    if request.id is None:
        if handler := NOTIFICATIONS.get(request.method):
            await handler(request)
        return None
    if not (found := REQUESTS.get((request.method, request.version))):
        message = f"Toolhub has no method {quoted(request.method)} in revision {request.version}."
        raise RpcError(METHOD_NOT_FOUND, message, status=404 if request.modern else 200)
    answer, takes = found
    try:
        msgspec.convert(request.params, takes)
        if not request.modern and (meta := request.params.get("_meta")) is not None:
            msgspec.convert(meta, Meta)
    except msgspec.ValidationError as error:
        raise malformed(request.hub, request.caller, invalid("params", error)) from None
    allowance.backlog.check_room()
    try:
        # A subscription only waits, so other tenants need not give way to it.
        with _IDLE if request.method == "subscriptions/listen" else allowance.share:
            if request.session is None:
                result = await answer(request)
            else:
                with _Cancellable(request.hub, cancellation_topic(request.session, request.id)) as scope:
                    result = await answer(request)
                if scope.cancelled:
                    return None
    except Exception as cause:
        failure = as_rpc_error(cause)
        if request.modern:
            failure.code = RETIRED_CODES.get(failure.code, failure.code)
        raise failure from None
    # Many calls may end in one pass of the loop, and encoding a large result is a step of its own.
    if allowance.share.must_wait():
        await allowance.share.turn()
    if request.modern:
        result.setdefault("resultType", "complete")
        result["_meta"] = result["_meta"] | _RESULT_META if "_meta" in result else _RESULT_META
    return {"jsonrpc": "2.0", "id": request.id, "result": result}


def malformed(hub: Hub, caller: Caller, error: RpcError) -> RpcError:
    """Log a request that could not be understood, and return its error."""
    record_refusal(hub, caller, Refusal(Outcome.INVALID, error.message))
    return error


class _Cancellable:
    """Cancels the block quietly when a message arrives on a topic."""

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
