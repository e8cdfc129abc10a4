"""PostgreSQL, through pg8000.

Unlike libpq it takes a socket that is already checked, reads no password or certificate from this
machine, and lets a row be refused before it is read.
"""
# mypy: allow-untyped-calls

import re
import socket
import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from pg8000 import converters, core
from pg8000.exceptions import DatabaseError, Error

from toolhub.contracts import ToolError
from toolhub.kinds.sql.config import MAX_ROW_BYTES
from toolhub.kinds.sql.network import NetworkSession, Overflow, privileged
from toolhub.kinds.sql.pages import Page
from toolhub.kinds.sql.sessions import OWN_DATABASE, OWN_TABLE
from toolhub.kinds.sql.statements import Statement

_CANCEL_REQUEST = struct.pack("!ii", 16, 80877102)
_UNNAMED = b"\0"
# A query can take on any role of which its account is a member, so membership is what counts.
_VETTING = f"""
    SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relname = '{OWN_TABLE}'),
        EXISTS (
            SELECT FROM pg_catalog.pg_roles
            WHERE pg_catalog.pg_has_role(session_user, oid, 'MEMBER') AND (rolsuper OR rolreplication OR rolname IN (
                'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend'))),
        pg_catalog.current_setting('is_superuser')::boolean AND NOT pg_catalog.pg_is_in_recovery()
            AND pg_catalog.to_regrole('pg_read_all_data') IS NOT NULL"""
# A query can undo SET ROLE with set_config, but not inside a function that runs with its owner's rights.
# The function goes with the transaction. Without row_security, a policy is an error and hides no row in silence.
_DEMOTION = """
    CREATE FUNCTION pg_temp.demoted(query text, wanted integer) RETURNS SETOF text SECURITY DEFINER AS $$
    DECLARE each record;
    BEGIN
        FOR each IN EXECUTE query LOOP
            RETURN NEXT each::text;
            wanted := wanted - 1;
            EXIT WHEN wanted = 0;
        END LOOP;
    END $$ LANGUAGE plpgsql;
    ALTER FUNCTION pg_temp.demoted OWNER TO pg_read_all_data;
    SET LOCAL ROLE pg_read_all_data;
    SET LOCAL row_security = off;"""
_DEMOTED = Statement("SELECT * FROM pg_temp.demoted($1, $2)", ("query", "wanted"), read_only=True)
_RECORD_FIELD = re.compile(r'[(,](?:"((?:[^"]++|"")*+)"|([^,)]+))?')


def _number(text: str) -> Decimal | str:
    number = Decimal(text)
    return number if number.is_finite() else text


#: Types that JSON can hold exactly. The others stay as the server writes them.
_READERS = {
    **dict.fromkeys((converters.SMALLINT, converters.INTEGER, converters.BIGINT, converters.OID), int),
    **dict.fromkeys((converters.REAL, converters.FLOAT), float),
    **dict.fromkeys((converters.JSON, converters.JSONB), msgspec.Raw),
    **dict.fromkeys(
        (converters.SMALLINT_ARRAY, converters.INTEGER_ARRAY, converters.BIGINT_ARRAY), converters.int_array_in
    ),
    **dict.fromkeys(
        (converters.TEXT_ARRAY, converters.VARCHAR_ARRAY, converters.NAME_ARRAY), converters.string_array_in
    ),
    converters.BOOLEAN: converters.bool_in,
    converters.NUMERIC: _number,
}


class _Connection(core.CoreConnection):
    """Hands each row to a page as it arrives, where the driver would keep them all."""

    def stream(
        self, statement: Statement, values: Sequence[Any], page: Page, unpack: Callable[[Any], Sequence[Any]] = tuple
    ) -> None:
        def take_row(data: bytes, context: Any) -> None:
            self.handle_DATA_ROW(data, context)
            # The server stops by itself at the limit on rows, but knows nothing of the one on bytes.
            if not page.add(unpack(context.rows.pop())) and statement.read_only and len(page) < page.max_rows:
                raise Overflow

        context: Any = core.Context(statement.text)
        # The extended protocol takes one statement only, so none can follow a COMMIT.
        self.send_PARSE(_UNNAMED, statement.text)
        self.send_BIND(_UNNAMED, [None if each is None else _as_text(each) for each in values])
        self._send_message(core.DESCRIBE, core.PORTAL + _UNNAMED)
        # The server forgets a cancellation between two messages, so execution is asked for only after planning.
        self._exchange(context)
        page.columns = [column["name"] for column in context.columns or ()]
        self._send_message(core.EXECUTE, _UNNAMED + struct.pack("!i", page.max_rows + 1 if statement.read_only else 0))
        self.message_types[core.DATA_ROW] = take_row
        try:
            self._exchange(context)
        finally:
            self.message_types[core.DATA_ROW] = self.handle_DATA_ROW
        if not statement.read_only:
            page.changed = max(context.row_count, 0)

    def stream_demoted(self, text: str, page: Page) -> None:
        """Outside the function the statement is only parsed, for its columns: planning could run parts of it."""
        context: Any = core.Context(text)
        self.send_PARSE(_UNNAMED, text)
        self.send_DESCRIBE_STATEMENT(_UNNAMED)
        self._exchange(context)

        def unpack(row: Sequence[str]) -> list[Any]:
            fields = zip(context.input_funcs, _fields_of(row[0]), strict=False)
            return [None if field is None else read(field) for read, field in fields]

        try:
            self.stream(_DEMOTED, [text, page.max_rows + 1], page, unpack)
        finally:
            page.columns = [column["name"] for column in context.columns or ()]

    def cancel_request(self) -> bytes:
        return _CANCEL_REQUEST + (self._backend_key_data or b"")

    def handle_NOTICE_RESPONSE(self, data: bytes, context: Any) -> None:
        """Nobody reads notices."""

    def _exchange(self, context: Any) -> None:
        self._send_message(core.SYNC, b"")
        self._sock.flush()
        self.handle_messages(context)

    @property
    def _sock(self) -> Any:
        return self._limited

    @_sock.setter
    def _sock(self, stream: Any) -> None:
        self._limited = stream and _Limited(stream)


class _Limited:
    """The driver asks for each message whole, so its size is known before it is read."""

    def __init__(self, stream: Any) -> None:
        self._read, self.write, self.flush = stream.read, stream.write, stream.flush

    def read(self, size: int) -> Any:
        if size > MAX_ROW_BYTES:
            raise Overflow
        return self._read(size)


class PostgresSession(NetworkSession):
    errors = (Error, OSError, UnicodeError)
    tables = """
        SELECT c.oid::regclass::text AS name,
            CASE WHEN c.relkind IN ('v', 'm') THEN 'view' ELSE 'table' END AS type,
            obj_description(c.oid, 'pg_class') AS comment
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
            AND n.nspname !~ '^pg_' AND n.nspname != 'information_schema'
            AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
        ORDER BY 1"""
    columns = """
        SELECT a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type,
            CASE WHEN a.attnotnull THEN 'NO' ELSE 'YES' END AS nullable,
            pg_get_expr(d.adbin, d.adrelid) AS "default",
            CASE WHEN EXISTS (
                SELECT FROM pg_constraint k
                WHERE k.conrelid = a.attrelid AND k.contype = 'p' AND a.attnum = ANY (k.conkey)
            ) THEN 'YES' ELSE 'NO' END AS primary_key,
            (SELECT k.confrelid::regclass::text || '.' || f.attname
             FROM pg_constraint k JOIN pg_attribute f
                ON f.attrelid = k.confrelid AND f.attnum = k.confkey[array_position(k.conkey, a.attnum)]
             WHERE k.conrelid = a.attrelid AND k.contype = 'f' LIMIT 1) AS "references",
            col_description(a.attrelid, a.attnum) AS comment
        FROM pg_attribute a LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
        WHERE a.attrelid = coalesce(to_regclass(quote_ident(:table)), to_regclass(:table))
            AND a.attnum > 0 AND NOT a.attisdropped AND has_column_privilege(a.attrelid, a.attnum, 'SELECT')
        ORDER BY a.attnum"""
    version = "SELECT 'PostgreSQL ' || current_setting('server_version')"

    def log_in(self, connected: socket.socket) -> None:
        self._connection = _Connection(
            self.location.user,
            host=self.location.host,
            database=self.location.database,
            password=self.password or None,
            sock=connected,
            ssl_context=self.tls(),
            application_name="toolhub",
            startup_params={"client_encoding": "UTF8"},
        )
        self._connection.pg_types = defaultdict(lambda: str, _READERS)

    def vet_account(self) -> None:
        own, powerful, self._demotes = self._connection.execute_simple(_VETTING).rows[0]
        if own:
            raise ToolError(OWN_DATABASE)
        if powerful and self.config.free_query and not self._demotes:
            raise privileged(
                "may use the server's files, programs, replication or other sessions",
                "CREATE ROLE reader LOGIN PASSWORD '...'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;",
            )

    def start_transaction(self, read_only: bool, preparation: str = "") -> None:
        # After its first query, a transaction can no longer be made writable.
        self._connection.execute_simple(
            f"BEGIN {preparation}{'READ ONLY' if read_only else ''}; SET LOCAL standard_conforming_strings = on; "
            f"SET LOCAL statement_timeout = {self.backstop_seconds * 1000:.0f}; SELECT"
        )

    def execute(self, statement: Statement, values: Sequence[Any], page: Page) -> None:
        if statement.free and self._demotes:
            self._connection.execute_simple("ROLLBACK")
            self.start_transaction(True, f"READ WRITE; {_DEMOTION} SET TRANSACTION ")
            self._connection.stream_demoted(statement.text, page)
            return
        self._connection.stream(statement, values, page)
        if not statement.read_only:
            self._connection.execute_simple("COMMIT")

    def reset(self) -> None:
        self._connection.execute_simple("ROLLBACK")
        self._connection.execute_simple("DISCARD ALL")

    def cancel(self, second: socket.socket) -> None:
        second.sendall(self._connection.cancel_request())
        second.recv(1)

    def log_out(self) -> None:
        self._connection.close()

    def message_of(self, error: Exception) -> str:
        fields = error.args[0] if isinstance(error, DatabaseError) else None
        if not isinstance(fields, dict):
            return ""
        # The message, its detail and its hint.
        return " ".join(fields[code].rstrip(".") + "." for code in "MDH" if code in fields)


def _fields_of(record: str) -> list[str | None]:
    """In a record's text, NULL is nothing at all, and quotes and backslashes are doubled."""
    return [
        field[2] if field[1] is None else field[1].replace('""', '"').replace("\\\\", "\\")
        for field in _RECORD_FIELD.finditer(record)
    ]


def _as_text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is list:
        return "{" + ",".join(map(_as_element, value)) + "}"
    return msgspec.json.encode(value).decode()


def _as_element(value: Any) -> str:
    if value is None or type(value) is list:
        return "NULL" if value is None else _as_text(value)
    return '"' + _as_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
