"""Runs one admitted call in its source, in a request or in a job."""

import asyncio
import functools
import logging
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from toolhub.calls import tracing
from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.snapshots import Offer
from toolhub.contracts import CallContext, Delegate, Host, JsonObject, Kind, ProtocolError, Result, ToolError
from toolhub.guards.masking import mask_likely_secrets
from toolhub.models import Outcome

# Plain strings: reading an enum member's value is slow enough to show on the call path.
_OK, _ERROR = Outcome.OK.value, Outcome.ERROR.value
_INTERNAL_ERROR = "The tool failed inside Toolhub. An admin can find the cause in the server's log."
logger = logging.getLogger(__name__)


@dataclass(slots=True)
class AdmittedCall:
    """A call that has passed every check."""

    hub: Hub
    caller: Caller
    offer: Offer
    arguments: JsonObject
    host: Host
    #: What to do in the source, when it is not to run the tool.
    instead: Callable[[Kind[Any], CallContext], Awaitable[Result]] | None = None
    #: The call of which this is a step.
    parent: "AdmittedCall | None" = None
    #: Its row in the log, when that was stored before it ran.
    log_id: int | None = None

    async def run(self) -> tuple[Result, str]:
        """The result, without the source's secrets, and its outcome for the log."""
        if not tracing.ENABLED or self.instead:
            return await self._run()
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.offer.name,
            "toolhub.tenant": self.caller.tenant.slug,
        }
        with tracing.span(f"execute_tool {self.offer.name}", attributes) as span:
            result, outcome = await self._run()
            span.set_attribute("toolhub.outcome", outcome)
            if result.is_error:
                tracing.fail(span, "tool_error")
        return result, outcome

    async def _run(self) -> tuple[Result, str]:
        opened = None
        try:
            opened = self.hub.sources.acquire(self.caller.tenant.id, self.offer.source, self.caller.principal.user_id)
            kind, context = opened.kind, self._context()
            answer = await (
                self.instead(kind, context) if self.instead else kind.run(self.offer.spec, self.arguments, context)
            )
            result = _as_result(answer)
        except ToolError as error:
            result = Result.of(str(error), is_error=True)
            if isinstance(error, ProtocolError):
                result.error = opened.redactor.json(error.as_json()) if opened else error.as_json()
        except Exception:
            trace = traceback.format_exc()
            trace = mask_likely_secrets(opened.redactor.text(trace) if opened else trace)
            logger.error("The tool %s failed.\n%s", self.offer.path, trace)
            return Result.of(_INTERNAL_ERROR, is_error=True), Outcome.FAILED.value
        finally:
            if opened:
                self.hub.sources.release(opened, time.monotonic())
        if opened and (redactor := opened.redactor):
            cheap = redactor.is_cheap(result)
            result = redactor.result(result) if cheap else await asyncio.to_thread(redactor.result, result)
        return result, _ERROR if result.is_error else _OK

    async def is_slow(self) -> bool:
        """Whether the kind wants this call of a tool that it marked slow to be a job."""

        async def ask(kind: Kind[Any], context: CallContext) -> Result:
            return Result([], structured=bool(await kind.is_slow(self.offer.spec, self.arguments, context)))

        result, _ = await replace(self, instead=ask).run()
        if result.is_error:
            raise ToolError(result.text)
        return bool(result.structured)

    def _context(self) -> CallContext:
        return CallContext(self.caller.principal, self.caller.tenant.roots, self.host, _delegate_type()(self))


def _as_result(answer: object) -> Result:
    """Raise TypeError for an answer that no transport could send, so that it is logged as the kind's failure."""
    if isinstance(answer, str):
        return Result.of(answer)
    if not isinstance(answer, Result):
        raise TypeError(f"A tool must return a str or a Result, not {type(answer).__name__}.")
    for block in answer.content:
        if not isinstance(block["type"], str) or (block["type"] == "text" and not isinstance(block["text"], str)):
            raise TypeError("Each content block must have a type, and a text block must hold a str.")
    if answer.structured is not None or answer.meta:
        msgspec.json.encode((answer.structured, answer.meta))
    return answer


@functools.cache
def _delegate_type() -> Callable[[AdmittedCall], Delegate]:
    """Imported late: a running tool can start other calls, so that module stands above this one."""
    from toolhub.calls.delegate import CallDelegate

    return CallDelegate
