"""Resources, prompts and completions: each use finds its grant, and then goes through the pipeline."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Self, cast

from mcp_types import INVALID_PARAMS

from toolhub.calls import excerpts
from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.pipeline import call_tool, log_refusal, new_entry
from toolhub.calls.refusals import Refusal
from toolhub.calls.snapshots import Offer
from toolhub.contracts import PROMPT, CallContext, Host, JsonObject, Kind, ProtocolError, Result, ToolError
from toolhub.kinds import get_kind
from toolhub.models import Outcome
from toolhub.spelling import quoted

Use = Callable[[Kind[Any], CallContext], Awaitable[Any]]


def prompt_list(caller: Caller) -> list[JsonObject]:
    return [
        each.spec.extras
        | {"name": each.name.removeprefix(PROMPT), "description": each.description}
        | ({"title": each.spec.title} if each.spec.title else {})
        | {
            "arguments": [
                one for one in each.spec.extras.get("arguments", ()) if one["name"] not in each.fixed_arguments
            ]
        }
        for each in caller.offers("prompt")
    ]


def find_prompt(hub: Hub, caller: Caller, name: str) -> Offer:
    for offer in caller.offers("prompt"):
        if offer.name.removeprefix(PROMPT) == name:
            return offer
    raise _unknown(hub, caller, "prompt", "name", name)


def find_resource(hub: Hub, caller: Caller, uri: str) -> Offer:
    if offer := reader_of(caller, uri):
        return offer
    raise _unknown(hub, caller, "resource", "uri", uri)


def reader_of(caller: Caller, uri: str) -> Offer | None:
    """Between equal claims the older source wins, so none can take over a built-in source's addresses."""
    readers = [each for each in caller.resource_offers() if each.spec.reads_resources]
    claims = [get_kind(each.source.kind).claim_on(each.spec, uri) for each in readers]
    return readers[claims.index(max(claims))] if any(claims) else None


async def list_resources(hub: Hub, caller: Caller, *, templates: bool) -> list[JsonObject]:
    """A source that fails is left out, and the log says why."""
    key = "uriTemplate" if templates else "uri"
    listed: dict[str, JsonObject] = {}

    async def of_source(offer: Offer) -> Sequence[JsonObject]:
        async def use(kind: Kind[Any], context: CallContext) -> list[JsonObject]:
            return list(await (kind.list_resource_templates if templates else kind.list_resources)(offer.spec, context))

        given = {"list": "resource templates" if templates else "resources"}
        return (await _through_pipeline(hub, caller, offer, given, Host(), use, free=True)).structured or ()

    for offer in caller.resource_offers():
        for each in await of_source(offer) if offer.spec.lists_resources else ():
            listed.setdefault(each[key], each)
    return list(listed.values())


async def consult(
    hub: Hub, caller: Caller, offer: Offer, given: JsonObject, host: Host, use: Use, *, free: bool = False
) -> JsonObject:
    """What `use` gets from the offer's source. `given` is for the log. A failure is a ProtocolError."""
    result = await _through_pipeline(hub, caller, offer, given, host, use, free=free)
    if result.is_error:
        raise ProtocolError(**result.error or {"code": INVALID_PARAMS, "message": result.text})
    return cast(JsonObject, result.structured)


async def _through_pipeline(
    hub: Hub, caller: Caller, offer: Offer, given: JsonObject, host: Host, use: Use, *, free: bool
) -> Result:
    async def instead(kind: Kind[Any], context: CallContext) -> Result:
        return Result([], structured=await use(kind, context))

    return await call_tool(hub, caller, offer.name, given, host, instead=instead, free=free)


class Watches:
    """The resources that one stream follows, for as long as its block."""

    def __init__(self, hub: Hub, changed: Callable[[str], None]) -> None:
        self._hub = hub
        self._changed = changed
        self._tasks: dict[tuple[str, int, int, object], asyncio.Task[None]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        for task in self._tasks.values():
            task.cancel()

    def keep(self, caller: Caller, uris: Iterable[str]) -> None:
        """Follow those of these that the caller may read, and no others."""
        readable = [(uri, offer) for uri in uris if (offer := reader_of(caller, uri))]
        user_id = caller.principal.user_id
        wanted = {
            (uri, offer.source.id, offer.source.revision, offer.source.credential_of(user_id)): offer
            for uri, offer in readable
        }
        for key in self._tasks.keys() - wanted.keys():
            self._tasks.pop(key).cancel()
        for key in wanted.keys() - self._tasks.keys():
            self._tasks[key] = self._hub.spawn(self._watch(caller, wanted[key], key[0]))

    async def _watch(self, caller: Caller, offer: Offer, uri: str) -> None:
        with contextlib.suppress(ToolError):
            opened = self._hub.sources.acquire(caller.tenant.id, offer.source, caller.principal.user_id)
            try:
                await opened.kind.watch_resource(offer.spec, uri, lambda: self._changed(uri))
            finally:
                self._hub.sources.release(opened, time.monotonic())


def _unknown(hub: Hub, caller: Caller, what: str, field: str, value: str) -> ProtocolError:
    """What the caller may not use is answered exactly as what does not exist."""
    named = {field: value}
    message = f"Unknown {what} {quoted(value)}. List the {what}s to see which there are."
    log_refusal(hub, new_entry(caller, "", excerpts.of_arguments(named)), Refusal(Outcome.DENIED, message))
    return ProtocolError(INVALID_PARAMS, message, named)
