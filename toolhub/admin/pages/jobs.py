"""Jobs, the lines that they wait in, and the workers that run them."""

from collections.abc import Iterator

from django.conf import settings
from django.http import HttpResponse

from toolhub.admin import parts
from toolhub.admin.parts import Tone, badge, card, code, columns, facts, link, table, url, when
from toolhub.admin.registry import Nav, Notice, attention, page
from toolhub.admin.visits import Visit
from toolhub.calls.jobs import workers
from toolhub.models import Job
from toolhub.services import jobs as service
from toolhub.spelling import counted

_TONES: dict[str, Tone] = {
    "waiting": "warning",
    "running": "info",
    "done": "good",
    "failed": "danger",
    "cancelled": "warning",
}


@page("toolhub/job/", nav=Nav("Jobs", "schedule", "Activity"))
def jobs(visit: Visit) -> HttpResponse:
    state = visit.asked("state") if visit.asked("state") in Job.State.values else ""
    found = visit.rows(Job).select_related("tenant").defer("arguments", "preview", "result")
    shown, pager = visit.paged(found.filter(state=state) if state else found)
    rows = [
        [link(code(each), url("job", each)), each.tenant, each.caller, each.tool, _state(each), when(each.created_at)]
        for each in shown
    ]
    states = [(label, f"?state={value}", value == state) for value, label in [("", "All"), *Job.State.choices]]
    return visit.show(
        "Jobs",
        columns(_queues(visit), visit.actor.platform and _workers(visit)),
        parts.choices(states),
        table(["Job", "Tenant", "Caller", "Tool", "State", "Made"], rows, empty="No jobs in the last day."),
        pager,
    )


@page("toolhub/job/<str:job>/change/")
def job(visit: Visit, job: Job) -> HttpResponse:
    about = {
        "State": _state(job),
        "Progress": not job.finished and job.progress,
        "Tool": code(job.tool),
        "Caller": job.caller,
        "Approved by": job.approved_by,
        "Worker": visit.actor.platform and job.worker,
        "Attempts": job.attempts,
        "Made": when(job.created_at),
        "Started": when(job.started_at, "not yet"),
        "Ended": job.ended_at and when(job.ended_at),
        "Deadline": not job.finished and when(job.deadline),
    }
    actions = [
        job.state == Job.State.WAITING and parts.button("Decide", url("approval", job), style="primary"),
        parts.button("Its call", url("call", job.call_id)),
        not job.finished and visit.action("Cancel", url("cancel_job", job), confirm="Stop this job?", style="danger"),
    ]
    reason = service.why_unanswered(job)
    return visit.show(str(job), reason and parts.note(reason, "warning"), card("Job", facts(about)), actions=actions)


@page("toolhub/job/<str:job>/cancel/", post_only=True)
def cancel_job(visit: Visit, job: Job) -> HttpResponse:
    service.cancel_job(visit.actor, job)
    return visit.back(f"Cancelled {job}.")


@attention
def missing_workers(visit: Visit) -> Iterator[Notice]:
    if visit.actor.platform and settings.TOOLHUB_REDIS_URL and not workers.alive().exists():
        waiting = counted(Job.objects.filter(state=Job.State.QUEUED).count(), "job")
        yield Notice(f"No worker is running, with {waiting} queued. Start one: toolhub worker", url("jobs"), "danger")


def _state(job: Job) -> str:
    return badge(job.get_state_display(), _TONES.get(job.state, ""))


def _queues(visit: Visit) -> str:
    rows = [[each.tenant, each.queued, each.running, when(each.oldest)] for each in service.queues(visit.actor)[:20]]
    return table(["Tenant", ">Queued", ">Running", "Oldest"], rows, title="Queues", empty="Nothing is waiting.")


def _workers(visit: Visit) -> str:
    rows = [[each.name, each.running, each.slots, when(each.seen_at)] for each in service.live_workers(visit.actor)]
    return table(["Worker", ">Running", ">Slots", "Seen"], rows, title="Workers", empty="No worker is running.")
