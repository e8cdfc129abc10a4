"""Daily quotas, counted in memory and reconciled with the database several times a second."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from django.db import Error as DatabaseError
from django.db import transaction
from django.db.models import F

from toolhub.models import Outcome, QuotaUse, Tenant
from toolhub.runtime.database import DatabaseExecutor
from toolhub.runtime.errors import Refusal, Unavailable

RECONCILE_SECONDS = 0.1
#: A count that has not been used for this long is forgotten, and read afresh when it is next needed.
_IDLE_SECONDS = 1
_DAY = 86400

#: A key is a tenant's id and the start of a day.
_Key = tuple[int, int]


@dataclass(slots=True)
class _Count:
    stored: int
    unstored: int = 0
    used_at: float = 0


class Quotas:
    def __init__(self, database: DatabaseExecutor) -> None:
        self._database = database
        self._counts: dict[_Key, _Count] = {}
        self._turn = asyncio.Lock()

    async def take(self, tenant_id: int, quota: int) -> None:
        """Count one call, or raise Refusal."""
        now = time.time()
        key = (tenant_id, int(now // _DAY * _DAY))
        if (count := self._counts.get(key)) is None:
            try:
                totals = await self._database.run(_add_and_read, {key: 0})
            except DatabaseError:
                raise Unavailable("Toolhub cannot reach its database to check the quota. Try again shortly.") from None
            count = self._counts.setdefault(key, _Count(totals[key]))
        count.used_at = now
        if count.stored + count.unstored >= quota:
            message = f"The tenant's daily quota of {quota} calls is used up. It renews at midnight UTC."
            raise Refusal(Outcome.LIMITED, message, retry_after=key[1] + _DAY - now)
        count.unstored += 1

    async def keep_reconciling(self) -> None:
        while True:
            await asyncio.sleep(RECONCILE_SECONDS)
            await asyncio.shield(self.reconcile())

    async def reconcile(self) -> None:
        async with self._turn:
            idle_before = time.time() - _IDLE_SECONDS
            self._counts = {
                key: each for key, each in self._counts.items() if each.unstored or each.used_at > idle_before
            }
            if sent := {key: count.unstored for key, count in self._counts.items()}:
                with contextlib.suppress(DatabaseError):
                    for key, total in (await self._database.run(_add_and_read, sent)).items():
                        self._counts[key].stored = total
                        self._counts[key].unstored -= sent[key]


def _add_and_read(additions: Mapping[_Key, int]) -> dict[_Key, int]:
    days = {start: datetime.fromtimestamp(start, UTC).date() for _, start in additions}
    rows = QuotaUse.objects.filter(tenant__in={tenant_id for tenant_id, _ in additions}, day__in=days.values())
    with transaction.atomic() if any(additions.values()) else contextlib.nullcontext():
        # All processes update the rows in the same order, so that they cannot deadlock.
        for (tenant_id, start), calls in sorted(additions.items()):
            row = QuotaUse.objects.filter(tenant=tenant_id, day=days[start])
            if calls and not row.update(calls=F("calls") + calls) and Tenant.objects.filter(pk=tenant_id).exists():
                QuotaUse.objects.create(tenant_id=tenant_id, day=days[start], calls=calls)
        totals = {(tenant_id, day): calls for tenant_id, day, calls in rows.values_list("tenant", "day", "calls")}
    return {key: totals.get((key[0], days[key[1]]), 0) for key in additions}
