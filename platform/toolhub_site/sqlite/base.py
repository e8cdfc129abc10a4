"""The class that Django loads for this backend."""

from typing import Any

import cysqlite
from django.db.backends.sqlite3 import base

from toolhub_site.sqlite.driver import Connection

_FIRST_SAFE_WAL = (3, 51, 3)


class DatabaseWrapper(base.DatabaseWrapper):
    Database = cysqlite

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # `sqlite3.connect` only calls the factory, so Python's own SQLite never opens the file.
        connection = super().get_new_connection(conn_params | {"factory": Connection})
        # A build from source links to the system's SQLite. If that is old, a rollback journal rules the race out.
        mode = "WAL" if self.get_database_version() >= _FIRST_SAFE_WAL else "DELETE"
        connection.execute(f"PRAGMA journal_mode={mode}")
        # Without a limit, the journal keeps the size of the largest transaction there has been.
        connection.execute("PRAGMA journal_size_limit=64000000")
        return connection

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor()
