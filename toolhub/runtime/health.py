"""Keeps each source's health in its row, from the calls that every process makes.

A call only leaves a note in memory. A background loop stores the notes, and for a source that stays healthy it writes
once a minute. Each note counts as of the time of its call, so one that is stored late does not undo a newer one.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import Error as DatabaseError
from django.db.models import Case, F, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Now

from toolhub.models import Source
from toolhub.runtime.database import DatabaseExecutor
from toolhub.runtime.log import excerpts
from toolhub.runtime.snapshots import SourceSnapshot

FAILURES_IN_A_ROW = 5
#: These are the health fields of a source of which nothing is known.
UNTRIED: Mapping[str, Any] = {"problem": "", "failures": 0, "checked_at": None}
_MAX_PROBLEM = 3000
_PAUSE_SECONDS = 0.25
_RESTAMP_AFTER = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class _Failure:
    at: float
    cause: str
    at_once: bool


@dataclass(slots=True)
class _Notes:
    """What one process has seen of a source since it last stored anything. Times are monotonic."""

    succeeded_at: float | None = None
    #: Only the failures since that success matter.
    failures: deque[_Failure] = field(default_factory=lambda: deque(maxlen=FAILURES_IN_A_ROW))


class HealthRecorder:
    def __init__(self, database: DatabaseExecutor) -> None:
        self._database = database
        #: The key is a source's id and revision, since a call under older settings says nothing of the new ones.
        self._notes: dict[tuple[int, int], _Notes] = {}
        self._wake = asyncio.Event()

    def succeeded(self, source: SourceSnapshot) -> None:
        notes = self._notes_of(source)
        notes.succeeded_at = time.monotonic()
        notes.failures.clear()

    def failed(self, source: SourceSnapshot, cause: str, *, at_once: bool = False) -> None:
        self._notes_of(source).failures.append(_Failure(time.monotonic(), cause, at_once))

    async def keep_storing(self) -> None:
        while True:
            await self._wake.wait()
            await self.store()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def store(self) -> None:
        """Store the notes. If the database is away they are dropped, and the next calls make new ones."""
        self._wake.clear()
        notes, self._notes = self._notes, {}
        if notes:
            with contextlib.suppress(DatabaseError):
                await self._database.run(_store_notes, notes)

    def _notes_of(self, source: SourceSnapshot) -> _Notes:
        key = source.id, source.revision
        if (notes := self._notes.get(key)) is None:
            notes = self._notes[key] = _Notes()
            self._wake.set()
        return notes


def store_failed_load(source_id: int, revision: int, cause: str) -> None:
    """Mark a source as failing at once, because its tools could not be loaded again."""
    _row(source_id, revision).update(problem=excerpts.of_text(cause, _MAX_PROBLEM), checked_at=Now())


def after_load(source: Source, *, reached_service: bool) -> Mapping[str, Any]:
    """Return the health fields that change when a source's tools have been loaded.

    Tools that come from settings or a document say nothing of the service, so they clear only a failed load.
    """
    if reached_service:
        return {"problem": "", "failures": 0, "checked_at": Now()}
    return UNTRIED if source.problem and source.failures < FAILURES_IN_A_ROW else {}


def _store_notes(notes: Mapping[tuple[int, int], _Notes]) -> None:
    well = Source.objects.filter(
        pk__in=[pk for pk, _ in notes], problem="", failures=0, checked_at__range=(Now() - _RESTAMP_AFTER, Now())
    )
    up_to_date = set(well.values_list("pk", "revision"))
    for key, each in notes.items():
        if each.succeeded_at is not None and key not in up_to_date:
            at = _database_time(each.succeeded_at)
            _row(*key).filter(_nothing_since(at)).update(problem="", failures=0, checked_at=at)
        for failure in each.failures:
            _store_failure(_row(*key), failure)


def _store_failure(row: QuerySet[Source], failure: _Failure) -> None:
    at, cause = _database_time(failure.at), Value(excerpts.of_text(failure.cause, _MAX_PROBLEM), TextField())
    needed = 1 if failure.at_once else FAILURES_IN_A_ROW
    # A newer failure from another process does not stop this one from counting. A newer success does.
    row.filter(Q(failures__gt=0) | _nothing_since(at)).update(
        failures=F("failures") + 1,
        problem=Case(When(failures__gte=needed - 1, then=cause), default="problem"),
        checked_at=Case(When(_nothing_since(at), then=at), default="checked_at"),
    )


def _row(source_id: int, revision: int) -> QuerySet[Source]:
    return Source.objects.filter(pk=source_id, revision=revision)


def _database_time(monotonic: float) -> Any:
    """Processes are compared by the database's clock, since their own may differ."""
    return Now() - timedelta(seconds=time.monotonic() - monotonic)


def _nothing_since(at: Any) -> Q:
    # A time in the future is from before the clock was set back.
    return Q(checked_at=None) | Q(checked_at__lte=at) | Q(checked_at__gt=Now())
