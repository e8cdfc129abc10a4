"""Jobs, queues and workers, as admins see and cancel them."""

from dataclasses import dataclass
from datetime import datetime

from asgiref.sync import async_to_sync
from django.db.models import Count, Min, Q

from toolhub.calls.jobs import queue, rows, workers
from toolhub.calls.jobs.waiting import job_topic
from toolhub.contracts import Result
from toolhub.models import Job
from toolhub.runtime.hub import Hub
from toolhub.services.actors import Actor
from toolhub.services.changes import changing
from toolhub.services.errors import Conflict


@dataclass(frozen=True)
class Queue:
    """One tenant's queue of jobs."""

    tenant: str
    queued: int
    running: int
    oldest: datetime


@dataclass(frozen=True)
class WorkerLoad:
    name: str
    slots: int
    running: int
    seen_at: datetime


def queues(actor: Actor) -> list[Queue]:
    unfinished = actor.restrict(Job.objects.filter(state__in=(Job.State.QUEUED, Job.State.RUNNING)))
    lines = unfinished.values_list("tenant__slug").annotate(
        queued=Count("pk", filter=Q(state=Job.State.QUEUED)),
        running=Count("pk", filter=Q(state=Job.State.RUNNING)),
        oldest=Min("created_at"),
    )
    return [Queue(*line) for line in lines.order_by("oldest")]


def live_workers(actor: Actor) -> list[WorkerLoad]:
    actor.require_platform("see the workers")
    running = dict(Job.objects.filter(state=Job.State.RUNNING).order_by().values_list("worker").annotate(n=Count("pk")))
    return [WorkerLoad(each.name, each.slots, running.get(each.name, 0), each.seen_at) for each in workers.alive()]


def cancel_job(actor: Actor, job: Job) -> None:
    actor.require_tenant(job.tenant)
    with changing(actor) as change:
        if not rows.cancel(job.pk, "an admin"):
            raise Conflict("The job has already ended.")
        change.record("cancelled", f"job {job}", job.tenant)
    announce(job)


def announce(job: Job, *, queued: bool = False) -> None:
    """Wake whoever waits for a job that has changed. Outside a server, they learn of it from its row."""

    async def wake() -> None:
        if hub := Hub.current():
            hub.bus.publish(job_topic(job.pk))
            if queued and hub.bus.healthy:
                await queue.send(hub, job.pk)

    async_to_sync(wake)()


def why_unanswered(job: Job) -> str:
    """Return Toolhub's own message for a failed or cancelled job. A tool's result or error is only for its caller."""
    unanswered = job.state in (Job.State.FAILED, Job.State.CANCELLED) and not job.result["error"]
    return Result(**job.result).text if unanswered else ""
