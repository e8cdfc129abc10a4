"""Work that falls due by the clock. Every server does it, so each chore is safe to do twice."""

import asyncio
import logging
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from toolhub.calls.database import DatabaseLane
from toolhub.calls.jobs import workers
from toolhub.kinds.files import versions
from toolhub.models import Call, Credential, Job, QuotaUse, SandboxRoot, Source, Tenant, Usage
from toolhub.services.consents import expire_sign_ins
from toolhub.services.indexes import tend_indexes
from toolhub.services.tenants import purge_deleted_tenants
from toolhub.services.usage import KEPT_DAYS

EVERY_SECONDS = 600
KEEP_JOBS = timedelta(days=1)
#: SQLite's writers wait by polling, up to a tenth of a second apart, so the log's gets its turn only in a pause.
_ROWS_IN_A_STEP, _PAUSE_SECONDS = 1000, 0.15
logger = logging.getLogger(__name__)


def expire_calls() -> bool:
    """Remove calls older than TOOLHUB_LOG_DAYS; 0 keeps them for ever."""
    days = settings.TOOLHUB_LOG_DAYS
    return days > 0 and _delete_some(Call.objects.filter(at__lt=timezone.now() - timedelta(days=days)))


def expire_usage() -> bool:
    """No index goes by time alone, but the oldest sums were stored first."""
    first = Usage.objects.order_by("pk").values("pk")[:_ROWS_IN_A_STEP]
    return _delete_some(Usage.objects.filter(pk__in=first, start__lt=time.time() - KEPT_DAYS * Usage.Span.DAY))


def expire_jobs() -> bool:
    before = timezone.now() - KEEP_JOBS
    return _delete_some(Job.objects.filter(created_at__lt=before, ended_at__lt=before))


def expire_versions() -> None:
    quotas = {(each.tenant_id, each.pk): each.as_root().quota_bytes for each in SandboxRoot.objects.all()}
    # Going through the folders may take long, and needs no connection.
    connection.close()
    versions.expire_versions(quotas)


def expire_quota_counts() -> bool:
    return _delete_some(QuotaUse.objects.filter(day__lt=timezone.now().date() - timedelta(days=1)))


def remove_unused_child_folders() -> None:
    from toolhub.guards.children.folders import remove_unused

    remove_unused(*(set(model.objects.values_list("pk", flat=True)) for model in (Source, Tenant, Credential)))


def _delete_some(rows: QuerySet[Any]) -> bool:
    return bool(rows.model.objects.filter(pk__in=rows.order_by().values("pk")[:_ROWS_IN_A_STEP]).delete()[0])


#: One that answers True has more to do.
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
                    while await lane.run(chore) is True:  # noqa: ASYNC110 - a pause, not a wait
                        await asyncio.sleep(_PAUSE_SECONDS)
                except Exception:
                    logger.exception("The chore %s failed, and will be tried again.", chore.__name__)
            await asyncio.sleep(EVERY_SECONDS)
    finally:
        lane.close()
