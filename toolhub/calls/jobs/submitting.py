"""Turns an admitted call into a job, and waits a while for it."""

import asyncio

from django.conf import settings
from django.db import Error as DatabaseError

from toolhub.calls.jobs import queue, rows, waiting
from toolhub.calls.log_rows import Entry
from toolhub.calls.refusals import Unavailable
from toolhub.calls.running import AdmittedCall
from toolhub.contracts import JsonObject, Result
from toolhub.models import Job, Outcome
from toolhub.models.jobs import new_job_id

_NO_QUEUE = (
    "This tool runs on a worker, and Toolhub cannot reach its job queue (Redis). "
    "The call did not run. Try again shortly."
)


async def run_as_job(call: AdmittedCall, given: JsonObject, entry: Entry, wait: float | None) -> Result:
    hub, job_id = call.hub, new_job_id()
    if not hub.bus.healthy:
        entry.outcome, entry.message = Outcome.FAILED.value, _NO_QUEUE
        hub.log.add_refusal(entry)
        return Result.of(_NO_QUEUE, is_error=True)
    with waiting.Follower(hub, call.caller.principal, job_id, call.host) as follower:
        submission = asyncio.ensure_future(_submit(call, job_id, given, entry))
        try:
            await asyncio.shield(submission)
            if wait == 0:
                return follower.goes_on("accepted")
            follower.hear([0, None, f"Started the job {job_id}"])
            return await follower.result(settings.TOOLHUB_JOB_WAIT if wait is None else wait)
        except asyncio.CancelledError:
            hub.spawn(_cancel_once_stored(call, job_id, submission))
            raise


async def _submit(call: AdmittedCall, job_id: str, given: JsonObject, entry: Entry) -> None:
    hub = call.hub
    try:
        due = await hub.database.run(rows.create, job_id, call.caller.principal, entry, given, call.offer.read_only)
    except DatabaseError:
        raise Unavailable("Toolhub cannot reach its database, so the call did not run. Try again shortly.") from None
    if due and not await queue.send(hub, job_id):
        await hub.database.run(_fail_unless_started, job_id)
        hub.bus.deliver(waiting.job_topic(job_id))


def _fail_unless_started(job_id: str) -> None:
    """A send that timed out may have arrived all the same."""
    row = Job.objects.filter(pk=job_id, state=Job.State.QUEUED, attempts=0)
    if job := row.first():
        rows.fail(job, row, _NO_QUEUE)


async def _cancel_once_stored(call: AdmittedCall, job_id: str, submission: asyncio.Future[None]) -> None:
    await asyncio.gather(submission, return_exceptions=True)
    await waiting.cancel(call.hub, job_id, "its caller")
