"""Takes one tool call from look-up to the log. Every door calls tools through here."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from toolhub.calls import excerpts
from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.jobs import approvals, submitting
from toolhub.calls.limits import Rate
from toolhub.calls.log_rows import Entry
from toolhub.calls.own_tools import DOORS
from toolhub.calls.refusals import Refusal, Unavailable
from toolhub.calls.running import AdmittedCall
from toolhub.calls.snapshots import Offer
from toolhub.contracts import CallContext, Host, JsonObject, Kind, Result, ToolError
from toolhub.models import Outcome
from toolhub.spelling import quoted

_STARTED = Outcome.STARTED.value


async def call_tool(
    hub: Hub,
    caller: Caller,
    name: str,
    given: JsonObject,
    host: Host,
    *,
    job_wait: float | None = None,
    instead: Callable[[Kind[Any], CallContext], Awaitable[Result]] | None = None,
    free: bool = False,
    parent: AdmittedCall | None = None,
) -> Result:
    """Raises Refusal for an unknown tool or a spent limit, and Unavailable. The rest is a Result.

    A call that runs as a job is waited for `job_wait` seconds, by default TOOLHUB_JOB_WAIT. `instead` uses a
    resource or prompt under the tool's grant, in place of running it. A `free` call takes no daily quota.
    A call with a `parent` is a step of that call, and so is not made a job for being slow.
    """
    began = time.monotonic()
    tenant, offer, entry = caller.tenant, caller.find(name), new_entry(caller)
    entry.parent_id = parent.log_id if parent else None
    _describe(entry, name, offer, given)
    try:
        _take(hub, caller.principal.id, tenant.rate, began, "This key's")
        if name in DOORS:
            offer, given = await _through_door(hub, caller, name, offer, given, entry)
        elif offer is None or _why_unusable(caller, offer, any_role=instead is not None):
            raise await _unknown_tool(hub, caller, name, offer, any_role=instead is not None)
        arguments = given if instead else await offer.rules.apply(given, hub.compute)
        call = AdmittedCall(hub, caller, offer, arguments, host, instead, parent)
        if offer.rate:
            _take(hub, f"grant:{tenant.id}:{offer.tool_id}", offer.rate, began, "This tool's")
        # Toolhub's own tools are free, so that the last job of a day can still be collected.
        if tenant.daily_quota is not None and offer.tool_id and not free:
            await hub.quotas.take(tenant.id, tenant.daily_quota)
        if offer.approval:
            return await approvals.ask_for_approval(call, entry)
        if not (instead or parent) and (offer.slow or (offer.spec.slow and await call.is_slow())):
            return await submitting.run_as_job(call, given, entry, job_wait)
    except Refusal as refusal:
        log_refusal(hub, entry, refusal)
        raise
    except Unavailable as error:
        log_refusal(hub, entry, Refusal(Outcome.FAILED, str(error)))
        raise
    except ToolError as error:
        log_refusal(hub, entry, Refusal(Outcome.INVALID, str(error), reason=excerpts.of_error(str(error), given)))
        return Result.of(str(error), is_error=True)
    return await _run_and_log(call, given, entry, began)


async def _run_and_log(call: AdmittedCall, given: JsonObject, entry: Entry, began: float) -> Result:
    log = call.hub.log
    while log.full:
        await log.stored()
    stored_first, logged_by_job = not call.offer.read_only or call.offer.spec.calls_tools, False
    try:
        if stored_first:
            log.add(entry)
            await log.stored()
            call.log_id = entry.id
        result, outcome = await call.run()
        if result.rest:
            result = await submitting.go_on_as_job(call, given, entry, result.rest)
            logged_by_job = True
            return result
        entry.outcome = outcome
        if result.is_error:
            entry.message = excerpts.of_error(result.text, call.arguments)
        return result
    except (Unavailable, Refusal) as error:
        entry.outcome, entry.message = Outcome.FAILED.value, str(error)
        raise
    except asyncio.CancelledError:
        entry.outcome = Outcome.CANCELLED.value
        raise
    finally:
        if not logged_by_job:
            entry.duration_ms = (time.monotonic() - began) * 1000
            (log.amend if stored_first else log.add)(entry)


async def _through_door(
    hub: Hub, caller: Caller, name: str, door: Offer | None, given: JsonObject, entry: Entry
) -> tuple[Offer, JsonObject]:
    """The tool that `call_tool` or its read-only twin names, and its arguments. The log shows that tool."""
    if door is None or _why_unusable(caller, door):
        raise await _unknown_tool(hub, caller, name, door)
    through = await door.rules.apply(given, hub.compute)
    name, arguments = through["name"], through.get("arguments", {})
    offer = caller.tenant.offers.get(name)
    _describe(entry, name, offer, arguments)
    if offer is None or _why_unusable(caller, offer):
        raise await _unknown_tool(hub, caller, name, offer)
    if door.read_only and not offer.read_only:
        raise ToolError(f"The tool {quoted(name)} can change things. Use call_tool for it.")
    return offer, arguments


def new_entry(caller: Caller, tool: str = "", arguments: str = "") -> Entry:
    principal = caller.principal
    return Entry(time.time(), principal.tenant_id, principal.key_id, principal.name, tool, arguments, _STARTED)


def _describe(entry: Entry, name: str, offer: Offer | None, given: JsonObject) -> None:
    entry.tool = offer.path if offer else excerpts.of_text(name, 100)
    entry.arguments = excerpts.of_arguments(given)


def log_refusal(hub: Hub, entry: Entry, refusal: Refusal) -> None:
    entry.outcome, entry.message = refusal.outcome.value, excerpts.of_text(refusal.reason)
    hub.log.add_refusal(entry)


def _take(hub: Hub, bucket: str, rate: Rate, now: float, whose: str) -> None:
    if wait := hub.limiter.take(bucket, rate, now):
        reason = f"{whose} rate limit of {rate} is used up."
        message = f"{reason} Try again in {math.ceil(wait)} s."
        raise Refusal(Outcome.LIMITED, message, reason=reason, retry_after=wait)


def _why_unusable(caller: Caller, offer: Offer | None, *, any_role: bool = False) -> str | None:
    if offer is None or (offer.spec.role != "tool" and not any_role):
        return "The tenant has no tool of this name."
    return caller.why_not(offer)


async def _unknown_tool(hub: Hub, caller: Caller, name: str, offer: Offer | None, *, any_role: bool = False) -> Refusal:
    """A tool that the caller may not use is answered exactly as one that does not exist."""
    advice = " Use search_tools to find one." if caller.searches else " List the tools to see their names."
    message = f"Unknown tool {quoted(name)}.{await caller.did_you_mean(name, hub.compute) or advice}"
    return Refusal(Outcome.DENIED, message, reason=_why_unusable(caller, offer, any_role=any_role) or "")
