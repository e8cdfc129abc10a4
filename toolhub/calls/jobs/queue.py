"""Gets a job's id to whatever runs jobs: Celery with Redis, and otherwise this process."""

import asyncio
import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.utils.module_loading import import_string

from toolhub.calls.bus import REDIS_SECONDS
from toolhub.calls.hub import Hub
from toolhub.calls.jobs import rows, workers
from toolhub.calls.jobs.runner import Runner
from toolhub.calls.jobs.waiting import job_topic
from toolhub.calls.refusals import Refusal

TASK = "toolhub.run_job"
# Threads of their own, since a Redis that hangs holds each of them until its time-out.
_senders = ThreadPoolExecutor(4, thread_name_prefix="toolhub-queue")


@functools.cache
def celery_app() -> Any:
    return import_string(settings.CELERY_APPLICATION)


async def send(hub: Hub, job_id: str) -> bool:
    """False when Redis did not take it. Sending a job twice is harmless."""
    if not hub.bus.shared:
        if not hub.draining:
            hub.spawn(execute(hub, job_id))
        return True
    sending = asyncio.get_running_loop().run_in_executor(_senders, _send_to_celery, job_id)
    try:
        async with asyncio.timeout(2 * REDIS_SECONDS):
            return await sending
    except TimeoutError:
        return False


def _send_to_celery(job_id: str) -> bool:
    from kombu.exceptions import OperationalError

    try:
        celery_app().send_task(TASK, [job_id], ignore_result=True)
    except OperationalError:
        return False
    return True


async def execute(hub: Hub, job_id: str) -> None:
    """The task itself: run the job if it is still to be run, then wake the next of its tenant."""
    # After a database error the job is still queued or loses its claim, and recovery takes it up.
    with contextlib.suppress(DatabaseError):
        async with hub.job_slots:
            try:
                job = None if hub.draining else await hub.database.run(rows.claim, job_id, workers.THIS.name)
            except Refusal:
                hub.bus.publish(job_topic(job_id))
                job = await hub.database.run(rows.find, job_id)
            else:
                if job:
                    await asyncio.wait([Runner(hub, job).start()])
        if job is None:
            return
        for following in await hub.database.run(rows.next_in_line, job.tenant_id):
            await send(hub, following)
