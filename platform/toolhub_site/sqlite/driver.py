"""Gives cysqlite the parts of the `sqlite3` module's interface that Django uses."""

import decimal
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import cysqlite
from django.utils.dateparse import parse_date, parse_datetime, parse_time

Parameters = Sequence[Any] | Mapping[str, Any]

_CONVERTERS: Mapping[str, Callable[[Any], Any]] = {
    "bool": bool,
    "date": parse_date,
    "time": parse_time,
    "datetime": parse_datetime,
}


class Connection:
    """A connection in autocommit mode. Django begins each transaction with a statement."""

    def __init__(self, database: str | os.PathLike[str], *, timeout: float = 5, **unused: Any) -> None:
        self._native = cysqlite.connect(os.fspath(database), timeout=timeout, extensions=False)
        self._native.register_adapter(decimal.Decimal, str)
        for column_type, convert in _CONVERTERS.items():
            self._native.register_converter(column_type, convert)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    @property
    def isolation_level(self) -> None:
        return None

    @isolation_level.setter
    def isolation_level(self, level: str | None) -> None:
        if level is not None:
            raise cysqlite.NotSupportedError("Autocommit cannot be turned off. Use transaction.atomic().")

    def create_function(self, name: str, count: int, function: Callable[..., Any], deterministic: bool = False) -> None:
        self._native.create_function(function, name, count, deterministic)

    def create_aggregate(self, name: str, count: int, aggregate: type[Any]) -> None:
        self._native.create_aggregate(aggregate, name, count)

    def cursor(self) -> "Cursor":
        return Cursor(self._native.cursor())

    def commit(self) -> None:
        if self._native.in_transaction:
            self._native.commit()

    def rollback(self) -> None:
        # SQLite has already rolled back after some errors, such as a full disk.
        if self._native.in_transaction:
            self._native.rollback()

    def close(self) -> None:
        self._native.close(force=True)


class Cursor:
    """A cursor that takes Django's placeholders, `%s` and `%(name)s`."""

    def __init__(self, native: cysqlite.Cursor) -> None:
        self._native = native
        self._rows: Iterator[Any] = native

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def __iter__(self) -> Iterator[Any]:
        return self._rows

    def execute(self, sql: str, parameters: Parameters | None = None) -> Self:
        self._native.execute(sql if parameters is None else _with_sqlite_placeholders(sql, parameters), parameters)
        # A write with RETURNING commits after its last row. Reading to the end raises here if that commit fails.
        is_write = self._native.rowcount >= 0
        self._rows = iter(self._native.fetchall()) if is_write else self._native
        return self

    def executemany(self, sql: str, parameters: Iterable[Parameters]) -> Self:
        rows = list(parameters)
        self._native.executemany(_with_sqlite_placeholders(sql, rows[0]) if rows else sql, rows)
        self._rows = self._native
        return self

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(itertools.islice(self._rows, size))

    def fetchall(self) -> list[Any]:
        return list(self._rows)


def _with_sqlite_placeholders(sql: str, parameters: Parameters) -> str:
    if isinstance(parameters, Mapping):
        return sql % {name: f":{name}" for name in parameters}
    return "%".join(part.replace("%s", "?") for part in sql.split("%%"))
