"""Tells a connected host when its tool list changes."""

import asyncio
import time

from mcp_types import INVALID_REQUEST

from toolhub.calls.bus import wait_for_event
from toolhub.calls.hub import DRAINING, tenant_topic
from toolhub.calls.identity import identify_again
from toolhub.calls.refusals import Unavailable
from toolhub.contracts import JsonObject
from toolhub.transport.messages import Request, RpcError
from toolhub.transport.methods.table import answers

_SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
_RETRY_SECONDS = 5


@answers("subscriptions/listen")
async def listen(request: Request) -> JsonObject:
    if not request.channel.takes_stream:
        raise RpcError(INVALID_REQUEST, "A subscription is a stream. Accept text/event-stream.", status=406)
    meta = {"_meta": {_SUBSCRIPTION_ID: request.id}}
    agreed = {"toolsListChanged": True} if request.params["notifications"].get("toolsListChanged") else {}
    request.notify("notifications/subscriptions/acknowledged", meta | {"notifications": agreed})
    await tell_of_changes(request, meta, tools=bool(agreed))
    return meta


async def tell_of_changes(request: Request, params: JsonObject, *, tools: bool = True) -> None:
    """Until the caller's access ends or the server stops."""
    hub, caller = request.hub, request.caller
    wake = asyncio.Event()
    known = caller.tool_list()

    def hear(message: object) -> None:
        wake.set()

    with hub.bus.listening(tenant_topic(caller.tenant.id), hear), hub.bus.listening(DRAINING, hear):
        while not hub.draining:
            wake.clear()
            try:
                current = await identify_again(hub, caller.principal)
            except Unavailable:
                await wait_for_event(wake, _RETRY_SECONDS)
                continue
            if current is None:
                return
            request.caller = caller = current
            if tools and caller.tool_list() != known:
                known = caller.tool_list()
                request.notify("notifications/tools/list_changed", params)
            await wait_for_event(wake, min(3600, caller.principal.expires_at - time.time()))
