"""Runs the steps that other packages have installed, before and after a call runs.

A step that crashes fails the call, since it may be a guard. Toolhub's own tools pass no step: `get_job` returns
a result that was shaped when its job ran.
"""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from toolhub.calls.call import AdmittedCall
from toolhub.calls.running import INTERNAL_ERROR, checked_result
from toolhub.contracts import CallInfo, Result, Step, ToolError
from toolhub.guards.secrets.masking import mask_likely_secrets
from toolhub.models import Outcome
from toolhub.runtime.errors import StepRefusal, ToolCrashed

logger = logging.getLogger(__name__)


async def before_run(call: AdmittedCall) -> None:
    if call.tool.is_granted:
        info = _info(call)
        for step in call.hub.steps:
            with _contained(step):
                await step.before_run(info)


async def after_run(call: AdmittedCall, result: Result, outcome: str) -> tuple[Result, str]:
    """Return the result as the steps leave it, and its outcome for the log."""
    if not call.tool.is_granted:
        return result, outcome
    info = _info(call)
    try:
        for step in call.hub.steps:
            with _contained(step):
                result = checked_result(await step.after_run(info, result))
    except ToolError as error:
        failure = Outcome.FAILED if isinstance(error, ToolCrashed) else Outcome.ERROR
        return Result.of(f"The call ran, but its result is withheld. {error}", is_error=True), failure.value
    if result.error:
        # Some hosts are sent the JSON-RPC error in place of the content, so it must not hold what a step removed.
        result.error = {**result.error, "message": result.text}
    return result, Outcome.ERROR.value if result.is_error and outcome == Outcome.OK else outcome


@contextmanager
def _contained(step: Step) -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        raise StepRefusal(str(error)) from None
    except Exception:
        logger.error("The step %s failed.\n%s", type(step).__name__, mask_likely_secrets(traceback.format_exc()))
        raise ToolCrashed(INTERNAL_ERROR) from None


def _info(call: AdmittedCall) -> CallInfo:
    return CallInfo(
        principal=call.caller.principal,
        tenant=call.caller.tenant.slug,
        tool=call.tool.path,
        read_only=call.tool.read_only,
        method=call.operation.method,
        in_script=call.parent is not None,
        arguments=call.arguments,
    )
