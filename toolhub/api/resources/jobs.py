"""Jobs, their queues, and the workers that run them."""

from datetime import datetime

from toolhub.api.operations import operation
from toolhub.api.shapes import ListPage, Output, Paging, filtered, one, page
from toolhub.models import Job
from toolhub.services.actors import Actor
from toolhub.services.inputs.fields import Label
from toolhub.services.tenants import jobs


class JobOut(Output):
    id: str
    tenant: str
    caller: str
    tool: str
    """`source/tool`."""
    call_id: int
    """Its row in the call log, which says how it ended. A result is for the job's caller alone."""
    state: Job.State
    status: jobs.Status
    """Like `state`, but `done` only for a success: a tool's error is `failed`, and an admin's refusal `refused`."""
    progress: str
    attempts: int
    approved_by: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    deadline: datetime


class JobFilter(Paging):
    tenant: Label = ""
    """A tenant's slug."""
    state: Job.State | None = None
    status: jobs.Status | None = None


class Queues(Output):
    results: list[jobs.Queue]


class Workers(Output):
    results: list[jobs.WorkerLoad]


_JOBS = jobs.with_status(Job.objects.select_related("tenant").defer("arguments", "preview", "result"))


@operation("GET", "jobs/")
def list_jobs(actor: Actor, query: JobFilter) -> ListPage[JobOut]:
    """List slow calls that are unfinished or ended within a day, newest first."""
    rows = filtered(_JOBS, query, tenant="tenant__slug", state="state", status="status")
    return page(actor, rows, query, shown_job, newest_first=True, by="call_id")


@operation("GET", "jobs/<id>/")
def get_job_state(actor: Actor, id: str) -> JobOut:
    """Read a job's state."""
    return shown_job(one(actor, _JOBS, pk=id))


@operation("POST", "jobs/<id>/cancel/")
def stop_job(actor: Actor, id: str) -> JobOut:
    """Cancel a job, and stop its work."""
    jobs.cancel_job(actor, one(actor, _JOBS, pk=id))
    return get_job_state(actor, id)


@operation("GET", "queues/")
def list_queues(actor: Actor) -> Queues:
    """Count each tenant's queued and running jobs."""
    return Queues(results=jobs.queues(actor))


@operation("GET", "workers/")
def list_workers(actor: Actor) -> Workers:
    """List the processes that are there to run jobs."""
    return Workers(results=jobs.live_workers(actor))


def shown_job(job: Job) -> JobOut:
    return JobOut.of(job, tenant=job.tenant.slug, state=Job.State(job.state), status=jobs.status_of(job))
