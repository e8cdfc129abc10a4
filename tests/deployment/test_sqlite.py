"""The default database runs on a SQLite without the WAL-reset bug, and behaves as Django expects."""

import datetime
import decimal
from pathlib import Path

import cysqlite
import pytest
from django.db import IntegrityError, NotSupportedError, OperationalError
from django.db.utils import ConnectionHandler

from toolhub_site.settings import environment

pytestmark = pytest.mark.once


@pytest.fixture
def connect(tmp_path, monkeypatch, django_db_blocker):
    """Opens a new home's database with the product's settings."""
    monkeypatch.delenv("TOOLHUB_DATABASE_URL")
    opened = []

    def connect(**options):
        config = environment.database(tmp_path)
        config["OPTIONS"] |= options
        opened.append(ConnectionHandler({"default": config})["default"])
        return opened[-1]

    with django_db_blocker.unblock():
        yield connect
        for each in opened:
            each.close()


def run(database, sql, parameters=None):
    with database.cursor() as cursor:
        return cursor.execute(sql, parameters).fetchone()


def test_the_default_database_has_a_write_ahead_log_and_the_fix_for_it(connect):
    database = connect()
    assert tuple(map(int, run(database, "SELECT sqlite_version()")[0].split("."))) >= (3, 51, 3)
    assert run(database, "PRAGMA journal_mode") == ("wal",)
    assert run(database, "PRAGMA synchronous") == (2,)
    assert run(database, "PRAGMA foreign_keys") == (1,)


def test_a_build_on_an_older_sqlite_leaves_the_write_ahead_log_and_keeps_the_data(connect, monkeypatch):
    before = connect()
    run(before, "CREATE TABLE notes AS SELECT 'kept' AS text")
    before.close()
    monkeypatch.setattr(cysqlite, "sqlite_version_info", (3, 51, 2))
    after = connect()
    assert run(after, "PRAGMA journal_mode") == ("delete",)
    assert run(after, "SELECT text FROM notes") == ("kept",)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="It lists open files through /proc.")
def test_the_file_is_opened_once_and_closed_even_inside_a_transaction(connect, tmp_path):
    def descriptors():
        return sum(each.resolve() == tmp_path / "toolhub.sqlite3" for each in Path("/proc/self/fd").iterdir())

    database = connect()
    run(database, "BEGIN IMMEDIATE")
    assert descriptors() == 1
    database.close()
    assert descriptors() == 0


def test_a_second_writer_gets_djangos_error_until_the_first_ends(connect):
    first, second = connect(), connect(timeout=0)
    run(second, "CREATE TABLE notes (text)")
    run(first, "BEGIN IMMEDIATE")
    with pytest.raises(OperationalError, match="database is locked"):
        run(second, "INSERT INTO notes VALUES (1)")
    first.rollback()
    first.rollback()
    assert run(second, "INSERT INTO notes VALUES (1) RETURNING text") == (1,)


def test_an_insert_whose_commit_fails_raises_instead_of_returning_an_id(connect):
    database = connect()
    run(database, "CREATE TABLE notes (id INTEGER PRIMARY KEY, parent REFERENCES notes DEFERRABLE INITIALLY DEFERRED)")
    with pytest.raises(IntegrityError):
        run(database, "INSERT INTO notes (parent) VALUES (%s) RETURNING id", [7])
    assert run(database, "SELECT count(*) FROM notes") == (0,)


def test_values_come_back_as_they_were_stored(connect):
    database = connect()
    run(database, "CREATE TABLE notes (a bool, b datetime, c date, d text, e BLOB, f bigint)")
    now = datetime.datetime(2026, 1, 2, 3, 4, 5, 6)
    row = (False, now, now.date(), "a\0%s 中", b"\0\xff", 2**63 - 1)
    with database.cursor() as cursor:
        cursor.executemany("INSERT INTO notes VALUES (%s, %s, %s, %s, %s, %s)", iter([row, row]))
        assert list(cursor.execute("SELECT * FROM notes")) == [row, row]
    assert run(database, "SELECT %(price)s || '%%'", {"price": decimal.Decimal("1.10")}) == ("1.10%",)


def test_turning_autocommit_off_is_refused(connect):
    with pytest.raises(NotSupportedError, match="atomic"):
        connect().set_autocommit(False)
