"""PostgreSQL sessions: which accounts may be used, and the transaction that each statement runs in."""
# mypy: allow-untyped-calls

import socket
from collections.abc import Sequence
from typing import Any

from pg8000.exceptions import DatabaseError, Error

from toolhub.contracts import ToolError
from toolhub.kinds.sql.network import READS_PASSWORDS, NetworkSession, privileged
from toolhub.kinds.sql.pages import RowPage
from toolhub.kinds.sql.postgres_wire import SYNC, PostgresConnection, command, preparation
from toolhub.kinds.sql.sessions import OWN_DATABASE, OWN_TABLE
from toolhub.kinds.sql.statements import Statement

_RESET = command("ROLLBACK") + command("DISCARD ALL") + SYNC
# A query can take on any role of which its account is a member, so membership is what counts.
_VETTING = f"""
    SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relname = '{OWN_TABLE}'),
        EXISTS (
            SELECT FROM pg_catalog.pg_roles
            WHERE pg_catalog.pg_has_role(session_user, oid, 'MEMBER') AND (rolsuper OR rolreplication OR rolname IN (
                'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend'))),
        EXISTS (
            SELECT FROM pg_catalog.pg_roles, (VALUES
                ('pg_authid', 'rolpassword'), ('pg_shadow', 'passwd'),
                ('pg_user_mapping', 'umoptions'), ('pg_subscription', 'subconninfo')) AS secret (place, field)
            WHERE pg_catalog.pg_has_role(session_user, oid, 'MEMBER')
                AND pg_catalog.has_column_privilege(oid, pg_catalog.to_regclass(place), field, 'SELECT')
        ) OR EXISTS (SELECT FROM pg_catalog.pg_user_mappings WHERE umoptions::text ~* 'password|secret')"""


class PostgresSession(NetworkSession):
    errors = (Error, OSError, UnicodeError)
    # The server forgets a cancellation that comes between planning and execution.
    pauses_before_cancelling = (0, 0.05)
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
        self._connection = PostgresConnection(
            self.location.user,
            host=self.location.host,
            database=self.location.database,
            password=self.password or None,
            sock=connected,
            ssl_context=self.tls(),
            application_name="toolhub",
            startup_params={"client_encoding": "UTF8"},
        )
        settings = [
            "SET LOCAL standard_conforming_strings = on",
            f"SET LOCAL statement_timeout = {self.server_timeout_seconds * 1000:.0f}",
        ]
        self._begin_writing = "; ".join(["BEGIN", *settings])
        # A statement cannot make this writable: the server refuses that once a query has begun.
        self._begin_reading = b"".join(map(command, ["BEGIN READ ONLY", *settings]))
        self._is_reset = False

    def check_account(self) -> None:
        own, powerful, reads_passwords = self._connection.execute_simple(_VETTING).rows[0]
        if own:
            raise ToolError(OWN_DATABASE)
        if self.config.free_query and (powerful or reads_passwords):
            raise privileged(
                "may use the server's files, programs, replication or other sessions" if powerful else READS_PASSWORDS,
                "CREATE ROLE reader LOGIN PASSWORD '...'; GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader;",
            )

    def start_transaction(self, statement: Statement) -> None:
        """Start a transaction for a write. It could not be retried if the connection proved dead later."""
        if not statement.read_only:
            self._connection.execute_simple(self._begin_writing)

    def execute(self, statement: Statement, values: Sequence[Any], page: RowPage) -> None:
        connection, wanted = self._connection, page.max_rows + 1
        if statement.prepare_only:
            connection.send(self._begin_reading + preparation(statement.text) + SYNC)
            connection.receive()
        elif not statement.read_only:
            connection.send(command(statement.text, values, described=True) + SYNC)
            page.changed = connection.receive(page, to_the_end=True)
            connection.execute_simple("COMMIT")
        else:
            # This takes one round trip. After an error the server skips the rest, so the read never runs without its
            # BEGIN.
            read = command(statement.text, values, rows=wanted, described=True)
            connection.send(self._begin_reading + read + _RESET)
            connection.receive(page)
            self._is_reset = True

    def reset(self) -> None:
        if not self._is_reset:
            self._connection.send(_RESET)
            self._connection.receive()
        self._is_reset = False

    def cancel(self, second: socket.socket) -> None:
        second.sendall(self._connection.cancel_request())
        second.recv(1)

    def log_out(self) -> None:
        self._connection.close()

    def message_of(self, error: Exception) -> str:
        fields = error.args[0] if isinstance(error, DatabaseError) else None
        if not isinstance(fields, dict):
            return ""
        # These fields are the message, its detail and its hint.
        return " ".join(fields[code].rstrip(".") + "." for code in "MDH" if code in fields)
