"""SQLite, through APSW: its own copy of the library can be given a memory limit that spares Toolhub's database."""

import asyncio
import os
import stat
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apsw
from django.conf import settings

from toolhub.contracts import ServiceFailure, ToolError
from toolhub.kinds.sql.config import MAX_ROW_BYTES, SqlConfig
from toolhub.kinds.sql.pages import RowPage
from toolhub.kinds.sql.sessions import OWN_DATABASE, OWN_TABLE, Disconnected, Session, refusal, scalar
from toolhub.kinds.sql.statements import Statement

_HEAP_BYTES = 128 * 2**20
_STEPS_BETWEEN_CHECKS = 20_000
_DESCRIBING_PRAGMAS = frozenset(
    {"table_list", "table_info", "table_xinfo", "index_list", "index_info", "index_xinfo", "foreign_key_list"}
)
#: Full-text and R-tree tables read these as they open.
_READABLE_PRAGMAS = frozenset({"data_version", "page_size", "user_version"})

apsw.hard_heap_limit(_HEAP_BYTES)
# Page caches stop growing here, which leaves the rest for statements.
apsw.soft_heap_limit(_HEAP_BYTES // 2)


class SqliteSession(Session):
    tables = """
        SELECT name, type FROM sqlite_schema
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"""
    columns = """
        SELECT c.name, c.type, iif(c."notnull", 'NO', 'YES') AS nullable, c.dflt_value AS "default",
            iif(c.pk, 'YES', 'NO') AS primary_key,
            (SELECT f."table" || coalesce('.' || f."to", '') FROM pragma_foreign_key_list(:table) f
             WHERE f."from" = c.name) AS "references"
        FROM pragma_table_xinfo(:table) c WHERE c.hidden != 1 ORDER BY c.cid"""
    version = "SELECT 'SQLite ' || sqlite_version()"

    def __init__(self, config: SqlConfig, loop: asyncio.AbstractEventLoop) -> None:
        self._path = config.path
        self._file = _permitted_file(Path(config.path))
        self._connections: dict[tuple[bool, bool], apsw.Connection] = {}

    def begin(self, statement: Statement) -> None:
        # An open connection would go on reading a file that has been replaced.
        try:
            same = os.path.samestat(os.stat(self._path), self._file)
        except OSError:
            same = False
        if not same:
            raise Disconnected("The database file was replaced. Try again.")
        if (mode := (statement.read_only, statement.free)) not in self._connections:
            self._connections[mode] = self._open(*mode)

    def run(self, statement: Statement, values: Sequence[Any], page: RowPage) -> None:
        connection = self._connections[statement.read_only, statement.free]
        before = 0 if statement.read_only else connection.total_changes()

        def note_columns(cursor: apsw.Cursor, text: str, bindings: object) -> bool:
            page.columns = [column[0] for column in cursor.get_description()]
            return True

        cursor = connection.cursor()
        cursor.exec_trace = note_columns
        try:
            bound = [scalar(each) for each in values]
            for row in cursor.execute(statement.text, bound, explain=1 if statement.prepare_only else -1):
                if not page.add(row) and statement.read_only:
                    break
        except apsw.AuthError:
            raise refusal("it may not attach files or change settings.") from None
        except (apsw.TooBigError, apsw.NoMemError, MemoryError):
            raise refusal("it needs too much memory. Ask for less.") from None
        except (apsw.CorruptError, apsw.NotADBError, apsw.IOError) as error:
            raise ServiceFailure(f"The SQLite file cannot be read: {error}. An admin must check it.") from None
        except apsw.Error as error:
            raise refusal(str(error)) from None
        except UnicodeDecodeError:
            done = "" if statement.read_only else " The change was made all the same."
            raise ToolError(f"A text value is not UTF-8. Select it as CAST(column AS BLOB).{done}") from None
        except OverflowError:
            raise ToolError("SQLite's integers have 64 bits. Give a smaller number.") from None
        finally:
            cursor.close(force=True)
        if not statement.read_only:
            page.changed = connection.changes() if connection.total_changes() != before else 0

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close(force=True)

    def _open(self, read_only: bool, free: bool) -> apsw.Connection:
        try:
            flags = apsw.SQLITE_OPEN_READONLY if read_only else apsw.SQLITE_OPEN_READWRITE
            connection = apsw.Connection(self._path, flags=flags)
            connection.set_busy_handler(self._wait_for_lock)
            own = connection.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (OWN_TABLE,)).fetchall()
        except apsw.Error as error:
            raise ServiceFailure(f"The SQLite file cannot be opened: {error}. An admin must check its path.") from None
        if own:
            connection.close()
            raise ToolError(OWN_DATABASE)
        # A file opened read-only still allows temporary tables, which would outlive the call.
        connection.pragma("query_only" if read_only else "foreign_keys", True)
        connection.config(apsw.SQLITE_DBCONFIG_DEFENSIVE, 1)
        # Otherwise a misspelt "column" would be read as text, and the query would give a wrong answer instead of an
        # error.
        connection.config(apsw.SQLITE_DBCONFIG_DQS_DML, int(not free))
        connection.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_ROW_BYTES)
        connection.authorizer = _authorize
        connection.set_progress_handler(lambda: not self.reusable, _STEPS_BETWEEN_CHECKS)
        return connection

    def _wait_for_lock(self, tries: int) -> bool:
        time.sleep(min(0.001 * (tries + 1), 0.05))
        return self.reusable


def _permitted_file(path: Path) -> os.stat_result:
    """Check that the file may be opened. Files are compared by identity, which no link or spelling changes."""
    try:
        file = path.stat()
        home = os.stat(settings.TOOLHUB_HOME)
        in_home = any(os.path.samestat(folder.stat(), home) for folder in path.resolve().parents)
    except OSError as error:
        raise ServiceFailure(
            f"The SQLite file cannot be opened: {error.strerror}. An admin must check its path."
        ) from None
    own = settings.DATABASES["default"]
    if "sqlite" in str(own["ENGINE"]) and os.path.samestat(file, os.stat(str(own["NAME"]))):
        raise ToolError(OWN_DATABASE)
    if in_home:
        raise ToolError("The file is in Toolhub's own home folder, which no source may use. Move it elsewhere.")
    if not stat.S_ISREG(file.st_mode):
        raise ServiceFailure("The SQLite path does not name a file. An admin must check it.")
    return file


def _authorize(action: int, name: str | None, value: str | None, database: str | None, trigger: str | None) -> int:
    if action == apsw.SQLITE_PRAGMA:
        pragma = (name or "").lower()
        allowed = pragma in _DESCRIBING_PRAGMAS or (pragma in _READABLE_PRAGMAS and value is None)
    else:
        # VACUUM INTO attaches its target too. An open transaction would outlive the call.
        allowed = action not in (apsw.SQLITE_ATTACH, apsw.SQLITE_TRANSACTION, apsw.SQLITE_SAVEPOINT)
    return apsw.SQLITE_OK if allowed else apsw.SQLITE_DENY
