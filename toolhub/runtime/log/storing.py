"""Writes log entries to the database."""

import functools
import operator
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from django.db import transaction
from django.utils import timezone

from toolhub.models import ApiKey, Call, bulk
from toolhub.runtime.log import usage
from toolhub.runtime.log.entries import LogEntry

_AMENDABLE = ("outcome", "message", "duration_ms", "count")
_COLUMNS = ("tenant_id", "key_id", "caller", "tool", "arguments", "parent_id", *_AMENDABLE)
_AMEND = f"ON CONFLICT (id) DO UPDATE SET {','.join(f'{column}=excluded.{column}' for column in _AMENDABLE)}"
_values = operator.attrgetter(*_COLUMNS)


def store(new: Sequence[LogEntry], amended: Collection[LogEntry], used_keys: Collection[int]) -> None:
    """Store new and amended entries in one transaction."""
    # A new entry may have an id from a transaction that was rolled back, which another row can have by now.
    stored_before = [entry for entry in set(amended).difference(new) if entry.id is not None]
    with transaction.atomic(savepoint=False):
        ids = bulk.insert(Call, ("at", *_COLUMNS), [(_time(each.at), *_values(each)) for each in new])
        rows = [(each.id, _time(each.at), *_values(each)) for each in stored_before]
        bulk.insert(Call, ("id", "at", *_COLUMNS), rows, _AMEND)
        if used_keys:
            ApiKey.objects.filter(pk__in=used_keys).update(last_used_at=timezone.now())
        counted = usage.add_up([*new, *stored_before])
    for entry, count in counted:
        entry.counted = count
    for entry, entry_id in zip(new, ids, strict=True):
        entry.id = entry_id


def check_writable() -> None:
    """Commit a change to the log's table that leaves nothing behind."""
    with transaction.atomic():
        Call.objects.create(at=timezone.now()).delete()


def _time(at: float) -> str:
    """Format a time for SQL. Django keeps both databases' sessions in UTC, and stores SQLite's text without an
    offset.
    """
    second = int(at)
    return f"{_whole_second(second)}.{int((at - second) * 1e6):06}"


@functools.lru_cache(maxsize=8)
def _whole_second(second: int) -> str:
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%d %H:%M:%S}"
