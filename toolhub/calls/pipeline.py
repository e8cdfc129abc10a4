"""Takes one tool call from look-up to the log. Every door calls tools through here."""

import asyncio
import logging
import math
import time
import traceback

from toolhub.calls import excerpts
from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.limits import Rate
from toolhub.calls.log_rows import Entry
from toolhub.calls.refusals import Refusal, Unavailable
from toolhub.calls.snapshots import Offer
from toolhub.contracts import CallContext, Host, JsonObject, Result, ToolError
from toolhub.guards.masking import mask_likely_secrets
from toolhub.models import Outcome
from toolhub.spelling import did_you_mean, quoted

# Plain strings: reading an enum member's value is slow enough to show on the call path.
_OK, _ERROR, _STARTED = Outcome.OK.value, Outcome.ERROR.value, Outcome.STARTED.value
_INTERNAL_ERROR = "The tool failed inside Toolhub. An admin can find the cause in the server's log."
logger = logging.getLogger(__name__)


class _Crash(Exception):
    """A kind raised something other than ToolError."""


async def call_tool(hub: Hub, caller: Caller, name: str, given: JsonObject, host: Host) -> Result:
    """Raises Refusal for an unknown tool or a spent limit, and Unavailable. The rest is a Result."""
    began = time.monotonic()
    offer = caller.tenant.offers.get(name)
    entry = new_entry(caller, offer.path if offer else excerpts.of_text(name, 100), excerpts.of_arguments(given))
    try:
        _take(hub, caller.principal.id, caller.tenant.rate, began, "This key's")
        offer = _usable(caller, name, offer)
        arguments = offer.rules.apply(given)
        if offer.rate:
            _take(hub, (caller.tenant.id, offer.tool_id), offer.rate, began, "This tool's")
    except Refusal as refusal:
        log_refusal(hub, entry, refusal)
        raise
    except ToolError as error:
        log_refusal(hub, entry, Refusal(Outcome.INVALID, str(error)))
        return Result.of(str(error), is_error=True)

    while hub.log.full:
        await hub.log.stored()
    try:
        if not offer.read_only:
            hub.log.add(entry)
            await hub.log.stored()
        result = await _run(hub, caller, offer, arguments, host)
        entry.outcome = _ERROR if result.is_error else _OK
        if result.is_error:
            entry.message = excerpts.of_text(result.text)
        return result
    except _Crash:
        entry.outcome, entry.message = Outcome.FAILED.value, _INTERNAL_ERROR
        return Result.of(_INTERNAL_ERROR, is_error=True)
    except Unavailable as error:
        entry.outcome, entry.message = Outcome.FAILED.value, str(error)
        raise
    except asyncio.CancelledError:
        entry.outcome = Outcome.CANCELLED.value
        raise
    finally:
        entry.duration_ms = (time.monotonic() - began) * 1000
        (hub.log.add if offer.read_only else hub.log.amend)(entry)


def new_entry(caller: Caller, tool: str = "", arguments: str = "") -> Entry:
    principal = caller.principal
    return Entry(time.time(), principal.tenant_id, principal.key_id, principal.name, tool, arguments, _STARTED)


def log_refusal(hub: Hub, entry: Entry, refusal: Refusal) -> None:
    entry.outcome, entry.message = refusal.outcome.value, excerpts.of_text(refusal.reason)
    hub.log.add_refusal(entry)


def _take(hub: Hub, bucket: str | tuple[int, int], rate: Rate, now: float, whose: str) -> None:
    if wait := hub.limiter.take(bucket, rate, now):
        reason = f"{whose} rate limit of {rate} is used up."
        message = f"{reason} Try again in {math.ceil(wait)} s."
        raise Refusal(Outcome.LIMITED, message, reason=reason, retry_after=wait)


def _usable(caller: Caller, name: str, offer: Offer | None) -> Offer:
    """A tool that the caller may not use is answered exactly as one that does not exist."""
    reason = "The tenant has no tool of this name." if offer is None else caller.why_not(offer)
    if offer is None or reason:
        hint = did_you_mean(name, (each.name for each in caller.offers())) or " List the tools to see their names."
        raise Refusal(Outcome.DENIED, f"Unknown tool {quoted(name)}.{hint}", reason=reason or "")
    return offer


async def _run(hub: Hub, caller: Caller, offer: Offer, arguments: JsonObject, host: Host) -> Result:
    opened = None
    try:
        opened = hub.sources.acquire(caller.tenant.id, offer.source)
        answer = await opened.kind.run(offer.spec, arguments, CallContext(caller.principal, caller.tenant.roots, host))
        result = Result.of(answer) if isinstance(answer, str) else answer
    except ToolError as error:
        result = Result.of(str(error), is_error=True)
    except Exception:
        trace = traceback.format_exc()
        trace = mask_likely_secrets(opened.redactor.text(trace) if opened else trace)
        logger.error("The tool %s failed.\n%s", offer.path, trace)
        raise _Crash from None
    finally:
        if opened:
            hub.sources.release(opened, time.monotonic())
    return opened.redactor.result(result) if opened and opened.redactor else result
