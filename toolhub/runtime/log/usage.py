"""Adds each batch of the log to the Usage sums.

By the hour there are sums for each tenant and for all. By the day there are sums for each tenant,
for each tool, and for each tool of each tenant. A refusal counts towards no tool, since its tool's
name may be anything that a caller typed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db import connection

from toolhub.models import Outcome, Usage, bulk
from toolhub.runtime.log.entries import LogEntry

ERRORS = frozenset({Outcome.ERROR.value, Outcome.FAILED.value})
REFUSALS = frozenset(each.value for each in Outcome if each.label.startswith("Refused"))
UNFINISHED = frozenset({Outcome.STARTED.value, Outcome.WAITING.value})
_HOUR, _DAY, _ALL = Usage.Span.HOUR.value, Usage.Span.DAY.value, Usage.ALL_TENANTS
_TABLE = Usage._meta.db_table
_SUMS = ("calls", "errors", "refused", "total_ms")


def add_up(entries: Iterable[LogEntry]) -> list[tuple[LogEntry, int]]:
    """Add what is not yet counted to the sums. Return each entry's new `counted`, to be set after the commit."""
    counted = []
    groups: dict[tuple[float, int | None, str, str], list[float]] = defaultdict(list)
    for entry in entries:
        # Read these once, since the event loop goes on changing entries meanwhile.
        outcome, count = entry.outcome, entry.count
        if count > entry.counted and outcome not in UNFINISHED:
            amount = count - entry.counted if outcome in REFUSALS else entry.duration_ms
            groups[entry.at // _HOUR, entry.tenant_id, entry.tool, outcome].append(amount)
            counted.append((entry, count))

    sums: dict[tuple[int, int, int, str], tuple[float, ...]] = {}
    for (hours, tenant_id, tool, outcome), amounts in groups.items():
        hour = int(hours) * _HOUR
        day = hour - hour % _DAY
        places = [(_ALL, _HOUR, hour, "")]
        if tenant_id:
            places += [(tenant_id, _HOUR, hour, ""), (tenant_id, _DAY, day, "")]
        if outcome in REFUSALS:
            more: tuple[float, ...] = (0, 0, sum(amounts), 0, 0)
        else:
            more = (len(amounts), len(amounts) * (outcome in ERRORS), 0, sum(amounts), max(amounts))
            if tenant_id and tool:
                places += [(tenant_id, _DAY, day, tool), (_ALL, _DAY, day, tool)]
        for place in places:
            sums[place] = _plus(sums[place], more) if place in sums else more

    # The rows are sorted, so that two processes cannot deadlock on them.
    rows = [(*place, *figures) for place, figures in sorted(sums.items())]
    bulk.insert(Usage, ("tenant_id", "span", "start", "tool", *_SUMS, "slowest_ms"), rows, _on_conflict())
    return counted


def _plus(a: Sequence[float], b: Sequence[float]) -> tuple[float, ...]:
    return (a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], max(a[4], b[4]))


def _on_conflict() -> str:
    greatest = "MAX" if connection.vendor == "sqlite" else "GREATEST"
    additions = ",".join(f"{name}={_TABLE}.{name}+excluded.{name}" for name in _SUMS)
    slowest = f"slowest_ms={greatest}({_TABLE}.slowest_ms,excluded.slowest_ms)"
    return f"ON CONFLICT (tenant_id,span,start,tool) DO UPDATE SET {additions},{slowest}"
