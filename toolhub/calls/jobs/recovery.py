"""Sees that no job hangs: past a deadline, on a dead worker, or lost from the queue."""

import asyncio
from datetime import timedelta

from django.db import Error as DatabaseError
from django.db.models.functions import Now

from toolhub.calls.hub import Hub
from toolhub.calls.jobs import queue, rows
from toolhub.calls.jobs.runner import HEARTBEAT_SECONDS
from toolhub.calls.jobs.waiting import job_topic
from toolhub.models import Job

EVERY_SECONDS = 1
#: A running job whose worker is silent for this long is taken to have lost it.
SILENCE = timedelta(seconds=5 * HEARTBEAT_SECONDS)
RESEND_AFTER = timedelta(seconds=5)
#: A sweep that outlasts the database's patience would wake nobody and send nothing.
_ENDED_IN_A_SWEEP = 500


async def keep_recovering(hub: Hub) -> None:
    patience = 0
    while True:
        try:
            changed, due = await hub.database.run(_sweep, judge_workers=patience <= 0)
        except DatabaseError:
            # Workers could not reach the database either, so they get time to show that they live.
            patience = SILENCE.seconds // EVERY_SECONDS
        else:
            patience -= 1
            for job_id in changed:
                hub.bus.publish(job_topic(job_id))
            for job_id in due:
                if not (hub.bus.healthy and await queue.send(hub, job_id)):
                    break
        await asyncio.sleep(EVERY_SECONDS)


def _sweep(*, judge_workers: bool) -> tuple[list[str], list[str]]:
    """The ids of the jobs whose state it changed, and of those to send again."""
    unfinished = Job.objects.filter(state__in=Job.UNFINISHED).defer("arguments", "preview").order_by()
    if not unfinished.exists():
        return [], []
    overdue = unfinished.filter(deadline__lt=Now())
    # Running ones first, since ending those stops work.
    due = [*overdue.filter(state=Job.State.RUNNING), *overdue.exclude(state=Job.State.RUNNING)[:_ENDED_IN_A_SWEEP]]
    changed = [job.pk for job in due if rows.expire(job)]
    silent = {"state": Job.State.RUNNING, "seen_at__lt": Now() - SILENCE}
    for job in unfinished.filter(**silent) if judge_workers else ():
        rows.interrupt(job, rows.attempt(job).filter(**silent))
        changed.append(job.pk)
    unsent = unfinished.filter(state=Job.State.QUEUED, seen_at__lt=Now() - RESEND_AFTER)
    tenants = list(unsent.values_list("tenant", flat=True).distinct())
    in_line = [job_id for tenant_id in tenants for job_id in rows.next_in_line(tenant_id)]
    return changed, [job_id for job_id in in_line if unsent.filter(pk=job_id).update(seen_at=Now())]
