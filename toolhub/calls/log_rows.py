"""Writes log entries to the database, many rows to a statement.

The ORM costs six times as much for each row. `executemany` gives up the interpreter lock for each
row, and under load then waits to get it back.
"""

import operator
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db import connection, transaction
from django.db.backends.utils import CursorWrapper
from django.utils import timezone

from toolhub.calls import usage
from toolhub.models import ApiKey, Call

_ROWS_IN_A_STATEMENT = 500
_TABLE = Call._meta.db_table
_AMENDABLE = ("outcome", "message", "duration_ms", "count")
_COLUMNS = ("tenant_id", "key_id", "caller", "tool", "arguments", "parent_id", *_AMENDABLE)
_values = operator.attrgetter(*_COLUMNS)


@dataclass(slots=True, eq=False)
class Entry:
    """A Call row in the making."""

    at: float
    tenant_id: int | None
    key_id: int | None
    caller: str
    tool: str
    arguments: str
    outcome: str
    message: str = ""
    duration_ms: float = 0
    count: int = 1
    id: int | None = None
    parent_id: int | None = None
    #: How much of `count` is in the Usage sums.
    counted: int = 0


def store(new: Sequence[Entry], amended: Collection[Entry], used_keys: Collection[int]) -> None:
    """All or nothing."""
    with transaction.atomic(), connection.cursor() as cursor:
        ids = [each for chunk in _chunks(new) for each in _insert(cursor, chunk)]
        stored_before = [entry for entry in amended if entry.id is not None]
        for chunk in _chunks(stored_before):
            _update(cursor, chunk)
        if used_keys:
            ApiKey.objects.filter(pk__in=used_keys).update(last_used_at=timezone.now())
        counted = usage.add_up(cursor, [*new, *stored_before])
    for entry, count in counted:
        entry.counted = count
    for entry, entry_id in zip(new, ids, strict=True):
        entry.id = entry_id


def _chunks(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    return (entries[i : i + _ROWS_IN_A_STATEMENT] for i in range(0, len(entries), _ROWS_IN_A_STATEMENT))


def _statement(entries: Sequence[Entry], *, with_ids: bool) -> tuple[str, list[Any]]:
    columns = ("at", *_COLUMNS, "id") if with_ids else ("at", *_COLUMNS)
    values: list[Any] = []
    for entry in entries:
        # Django keeps both databases' sessions in UTC, and SQLite's text without an offset.
        values.append(str(datetime.fromtimestamp(entry.at, UTC))[:-6])
        values += _values(entry)
        if with_ids:
            values.append(entry.id)
    rows = ",".join([f"({','.join(['%s'] * len(columns))})"] * len(entries))
    return f"INSERT INTO {_TABLE} ({','.join(columns)}) VALUES {rows}", values


def _insert(cursor: CursorWrapper, entries: Sequence[Entry]) -> Sequence[int]:
    sql, values = _statement(entries, with_ids=False)
    if connection.vendor == "sqlite":
        # With its single writer, SQLite numbers the rows of a statement without gaps.
        cursor.execute(sql, values)
        return range(cursor.lastrowid - len(entries) + 1, cursor.lastrowid + 1)
    cursor.execute(f"{sql} RETURNING id", values)
    return [row[0] for row in cursor.fetchall()]


def _update(cursor: CursorWrapper, entries: Sequence[Entry]) -> None:
    sql, values = _statement(entries, with_ids=True)
    changes = ",".join(f"{column}=excluded.{column}" for column in _AMENDABLE)
    cursor.execute(f"{sql} ON CONFLICT (id) DO UPDATE SET {changes}", values)
