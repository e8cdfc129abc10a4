"""Work that falls due by the clock. Every server does it, so each chore is safe to do twice."""

import asyncio
import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from toolhub.calls.database import DatabaseLane
from toolhub.calls.jobs import workers
from toolhub.kinds.files.versions import expire_versions
from toolhub.models import Call, Credential, Job, QuotaUse, Source, Tenant
from toolhub.services.consents import expire_sign_ins
from toolhub.services.indexes import tend_indexes
from toolhub.services.tenants import purge_deleted_tenants
from toolhub.services.usage import expire_usage

EVERY_SECONDS = 600
KEEP_JOBS = timedelta(days=1)
#: Deleting in steps lets the log's writer have its turn.
_ROWS_IN_A_STEP = 5000
logger = logging.getLogger(__name__)


def expire_calls() -> None:
    """Remove calls older than TOOLHUB_LOG_DAYS; 0 keeps them for ever."""
    if settings.TOOLHUB_LOG_DAYS:
        _delete(Call.objects.filter(at__lt=timezone.now() - timedelta(days=settings.TOOLHUB_LOG_DAYS)))


def expire_jobs() -> None:
    before = timezone.now() - KEEP_JOBS
    _delete(Job.objects.filter(created_at__lt=before, ended_at__lt=before))


def expire_quota_counts() -> None:
    _delete(QuotaUse.objects.filter(day__lt=timezone.now().date() - timedelta(days=1)))


def remove_unused_child_folders() -> None:
    from toolhub.guards.children.folders import remove_unused

    remove_unused(*(set(model.objects.values_list("pk", flat=True)) for model in (Source, Tenant, Credential)))


def _delete(rows: QuerySet[Any]) -> None:
    while rows.model.objects.filter(pk__in=rows.order_by().values("pk")[:_ROWS_IN_A_STEP]).delete()[0]:
        pass


CHORES: list[Callable[[], object]] = [
    expire_calls,
    expire_versions,
    expire_jobs,
    expire_quota_counts,
    workers.forget_silent,
    purge_deleted_tenants,
    expire_usage,
    expire_sign_ins,
    remove_unused_child_folders,
    tend_indexes,
]


async def keep_house() -> None:
    lane = DatabaseLane("housekeeping")
    try:
        while True:
            for chore in CHORES:
                try:
                    await lane.run(chore)
                except Exception:
                    logger.exception("The chore %s failed, and will be tried again.", chore.__name__)
            await asyncio.sleep(EVERY_SECONDS)
    finally:
        lane.close()
