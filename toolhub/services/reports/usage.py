"""Reads how much was called: over time, by tenant and by tool."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from django.db.models import BigIntegerField, F, Max, QuerySet, Sum
from django.db.models.functions import Cast
from pydantic import Field

from toolhub.models import Tenant, Usage
from toolhub.services.actors import Actor
from toolhub.services.inputs.parsing import Input
from toolhub.services.tenants.tenants import find_tenant

KEPT_DAYS = 400
_HOUR, _DAY = Usage.Span.HOUR.value, Usage.Span.DAY.value


class UsageQuery(Input):
    by: Literal["hour", "day", "tenant", "tool"] = "day"
    """What each row stands for. Times come oldest first; tenants and tools, busiest first."""
    days: Annotated[int, Field(ge=1, le=KEPT_DAYS)] = 7
    """How many days of UTC to cover, today included."""
    tenant: Annotated[str, Field(max_length=50)] = ""
    """A tenant's slug. Left out, all that you may see."""
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The most tenants or tools to answer."""


@dataclass(frozen=True)
class UsageRow:
    #: A period's start in ISO 8601, a tenant's slug, or `source/tool`.
    group: str
    #: Calls that reached a tool, errors included.
    calls: int = 0
    errors: int = 0
    #: This is always 0 in a tool's row.
    refused: int = 0
    mean_ms: float = 0
    slowest_ms: float = 0


def usage(actor: Actor, query: UsageQuery) -> list[UsageRow]:
    """Return the usage that the query asks for. Every hour or day has a row, even if it had no calls."""
    now = int(time.time())
    first = (now // _DAY - query.days + 1) * _DAY
    rows = actor.restrict(Usage.objects.filter(start__gte=first))
    if query.tenant:
        rows = rows.filter(tenant=find_tenant(actor, query.tenant))
    elif actor.platform:
        rows = rows.exclude(tenant=Usage.ALL_TENANTS) if query.by == "tenant" else rows.filter(tenant=Usage.ALL_TENANTS)

    if query.by == "tool":
        busiest = _sums(rows.filter(span=_DAY, tool__gt=""), "tool").order_by("-n", "tool")
        return [_row(tool, *sums) for tool, *sums in busiest[: query.limit]]
    if query.by == "tenant":
        # The cast stops SQLite from reading the whole table just to avoid a sort.
        daily = rows.filter(span=_DAY, tool="").annotate(owner=Cast("tenant", BigIntegerField()))
        found = list(_sums(daily, "owner").order_by("-n", "owner")[: query.limit])
        slugs = dict(Tenant.objects.filter(pk__in=[each[0] for each in found]).values_list("pk", "slug"))
        return [_row(slugs.get(pk, f"#{pk}"), *sums) for pk, *sums in found]

    step = _HOUR if query.by == "hour" else _DAY
    hourly = rows.filter(span=_HOUR).annotate(period=F("start") / step * step)
    periods = {start: sums for start, *sums in _sums(hourly, "period")}
    return [
        _row(datetime.fromtimestamp(start, UTC).isoformat(), *periods.get(start, ()))
        for start in range(first, now + 1, step)
    ]


def _sums(rows: QuerySet[Usage], group: str) -> QuerySet[Any, Any]:
    return rows.values_list(group).annotate(
        n=Sum("calls"), failed=Sum("errors"), turned_away=Sum("refused"), ms=Sum("total_ms"), most=Max("slowest_ms")
    )


def _row(group: str, calls: int = 0, errors: int = 0, refused: int = 0, ms: float = 0, slowest: float = 0) -> UsageRow:
    return UsageRow(group, calls, errors, refused, round(ms / (calls or 1), 3), round(slowest, 3))
