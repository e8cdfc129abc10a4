"""Resources, prompts and completions: each use finds its grant, and then goes through the pipeline."""

import asyncio
import base64
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from typing import Any, Self, cast

import msgspec

from toolhub.calls import excerpts
from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.pipeline import call_tool, log_refusal, new_entry
from toolhub.calls.refusals import Refusal
from toolhub.calls.snapshots import Offer
from toolhub.contracts import PROMPT, CallContext, Host, JsonObject, Kind, ProtocolError, Result, ToolError
from toolhub.contracts.protocol import INTERNAL_ERROR, INVALID_PARAMS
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


async def list_resources(hub: Hub, caller: Caller, cursor: str) -> JsonObject:
    """The first page has some of every source's, since some hosts read no other. A later one is a single source's."""
    listers = {offer.tool_id: offer for offer in _listers(caller)}

    def page_of(tool_id: int, place: str) -> Awaitable[Result]:
        async def use(kind: Kind[Any], context: CallContext) -> JsonObject:
            resources, rest = await kind.resource_page(listers[tool_id].spec, context, place)
            return {"resources": list(resources), "rest": [[tool_id, rest]] if rest else []}

        return _through_pipeline(hub, caller, listers[tool_id], {"list": "resources"}, Host(), use, free=True)

    rests: list[Any] = []
    if cursor:
        first, *rests = _places_in(cursor, listers)
        pages = [_answer_in(await page_of(*first), listers[first[0]])]
    else:
        # A source that fails is left out, and the log says why.
        results = await asyncio.gather(*(page_of(tool_id, "") for tool_id in listers))
        pages = [each.structured for each in results if each.structured]
    listed: JsonObject = {"resources": _distinct((page["resources"] for page in pages), "uri")}
    if rests := [rest for page in pages for rest in page["rest"]] + rests:
        listed["nextCursor"] = base64.urlsafe_b64encode(msgspec.json.encode(rests)).decode()
    return listed


def _places_in(cursor: str, tool_ids: Container[int]) -> list[tuple[int, str]]:
    """Where each source that has more goes on."""
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        places = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=list[tuple[int, str]])
        if places and all(tool_id in tool_ids for tool_id, _ in places):
            return places
    raise ProtocolError(INVALID_PARAMS, "The cursor is not one of this list. List the resources again without one.")


async def list_templates(hub: Hub, caller: Caller) -> list[JsonObject]:
    async def of_source(offer: Offer) -> Sequence[JsonObject]:
        async def use(kind: Kind[Any], context: CallContext) -> list[JsonObject]:
            return list(await kind.list_resource_templates(offer.spec, context))

        given = {"list": "resource templates"}
        return (await _through_pipeline(hub, caller, offer, given, Host(), use, free=True)).structured or ()

    return _distinct(await asyncio.gather(*map(of_source, _listers(caller))), "uriTemplate")


def _listers(caller: Caller) -> list[Offer]:
    return [offer for offer in caller.resource_offers() if offer.spec.lists_resources]


def _distinct(lists: Iterable[Sequence[JsonObject]], key: str) -> list[JsonObject]:
    listed: dict[str, JsonObject] = {}
    for each in itertools.chain.from_iterable(lists):
        listed.setdefault(each[key], each)
    return list(listed.values())


async def consult(
    hub: Hub, caller: Caller, offer: Offer, given: JsonObject, host: Host, use: Use, *, free: bool = False
) -> JsonObject:
    """What `use` gets from the offer's source. `given` is for the log. A failure is a ProtocolError."""
    return _answer_in(await _through_pipeline(hub, caller, offer, given, host, use, free=free), offer)


def _answer_in(result: Result, offer: Offer) -> JsonObject:
    if result.is_error:
        # A server gives a code of its own for a bad request, so a failure without one is not the host's fault.
        code = INVALID_PARAMS if get_kind(offer.source.kind).built_in else INTERNAL_ERROR
        raise ProtocolError(**result.error or {"code": code, "message": result.text})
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
