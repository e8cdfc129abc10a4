"""Sees that no job hangs: past a deadline, on a dead worker, or lost from the queue.

A wall clock can be set forward or back at any moment. So a worker's silence is counted in sweeps, and deadlines move
with the database's clock when that jumps.
"""

import asyncio
import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import Error as DatabaseError
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from toolhub.calls.jobs import queue, rows
from toolhub.calls.jobs.runner import HEARTBEAT_SECONDS
from toolhub.calls.jobs.waiting import job_topic
from toolhub.models import Job
from toolhub.runtime.hub import Hub

EVERY_SECONDS = 1
#: A running job that shows no new heartbeat in this many sweeps is taken to have lost its worker.
SILENT_SWEEPS = 5 * HEARTBEAT_SECONDS // EVERY_SECONDS
RESEND_AFTER = timedelta(seconds=5)
#: A sweep that outlasts the database's timeout would wake nobody and send nothing.
_ENDED_IN_A_SWEEP = 500
#: The database's clock may differ by this much from the time that has passed, without having been set.
_DRIFT = timedelta(seconds=1)
logger = logging.getLogger(__name__)


async def keep_recovering(hub: Hub) -> None:
    sweeper = Sweeper()
    while True:
        try:
            changed, due = await hub.database.run(sweeper.sweep)
        except DatabaseError:
            # Workers could not reach the database either, so they get time to show that they live.
            sweeper.forget_silence()
        else:
            for job_id in changed:
                hub.bus.publish(job_topic(job_id))
            for job_id in due:
                if not (hub.bus.healthy and await queue.send(hub, job_id)):
                    break
        await asyncio.sleep(EVERY_SECONDS)


@dataclass(frozen=True)
class _Reading:
    """The database's time, which was read between two moments of the monotonic clock."""

    now: datetime
    asked: float
    answered: float


class Sweeper:
    """Remembers what its earlier sweeps saw."""

    def __init__(self) -> None:
        self.last_reading: _Reading | None = None
        #: For each running job's id, attempt and last heartbeat, how many sweeps have seen it again.
        self._silence: dict[tuple[str, int, datetime], int] = {}

    def forget_silence(self) -> None:
        self._silence = {}

    def sweep(self) -> tuple[list[str], list[str]]:
        """Return the ids of the jobs whose state it changed, and of those to send again."""
        reading = _Reading(asked=time.monotonic(), now=rows.now(), answered=time.monotonic())
        if last := self.last_reading:
            _follow_clock(last, reading)
        self.last_reading = reading
        if not _unfinished().exists():
            self.forget_silence()
            return [], []
        # The first sweep cannot tell whether the clock has just jumped, so it leaves another server time to say.
        expired = _expire(reading.now) if last else []
        return expired + self._interrupt_silent(), _due_again()

    def _interrupt_silent(self) -> list[str]:
        running = _unfinished().filter(state=Job.State.RUNNING).values_list("pk", "attempts", "seen_at")
        self._silence = {beat: self._silence.get(beat, -1) + 1 for beat in running}
        interrupted = []
        for (job_id, attempts, seen_at), sweeps in self._silence.items():
            if sweeps < SILENT_SWEEPS // 2:
                continue
            # This lock is taken early on purpose. Whatever holds up a heartbeat then holds up the count as well.
            with transaction.atomic():
                job = _unfinished().filter(pk=job_id, state=Job.State.RUNNING).select_for_update().first()
                if job and (job.attempts, job.seen_at) == (attempts, seen_at) and sweeps >= SILENT_SWEEPS:
                    rows.interrupt(job, rows.attempt(job))
                    interrupted.append(job_id)
        return interrupted


def _unfinished() -> QuerySet[Job]:
    return Job.objects.filter(state__in=Job.UNFINISHED).defer("arguments", "preview").order_by()


def _follow_clock(last: _Reading, reading: _Reading) -> None:
    """If the database's clock has jumped, move the deadlines by as much, so that each job keeps the time it had."""
    least = timedelta(seconds=reading.asked - last.answered)
    most = timedelta(seconds=reading.answered - last.asked)
    if least - _DRIFT <= reading.now - last.now <= most + _DRIFT:
        return
    step = reading.now - last.now - least
    logger.warning("The database's clock has jumped by %+.0f s. Jobs' deadlines move with it.", step.total_seconds())
    # A deadline that was set or moved since the jump goes by the new time already, so each is moved only once.
    stale = _unfinished().exclude(deadline_set_at__range=(reading.now - most, Now() + _DRIFT))
    stale.update(deadline=F("deadline") + step, deadline_set_at=Now())


def _expire(now: datetime) -> list[str]:
    overdue = _unfinished().filter(deadline__lt=now)
    # Running jobs go first, since ending those stops work.
    due = [*overdue.filter(state=Job.State.RUNNING), *overdue.exclude(state=Job.State.RUNNING)[:_ENDED_IN_A_SWEEP]]
    return [job.pk for job in due if rows.expire(job)]


def _due_again() -> list[str]:
    # A time in the future is from before the clock was set back.
    long_ago = Q(seen_at__lt=Now() - RESEND_AFTER) | Q(seen_at__gt=Now() + _DRIFT)
    unsent = _unfinished().filter(long_ago, state=Job.State.QUEUED)
    tenants = list(unsent.values_list("tenant", flat=True).distinct())
    in_line = [job_id for tenant_id in tenants for job_id in rows.next_in_line(tenant_id)]
    return [job_id for job_id in in_line if unsent.filter(pk=job_id).update(seen_at=Now())]
