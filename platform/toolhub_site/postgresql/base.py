"""The backend itself: it pools watched connections, and finds out what became of a commit that got no answer."""

from typing import Any

from django.db import OperationalError
from django.db.backends.postgresql import base
from psycopg.pq import TransactionStatus

from toolhub_site.postgresql.silence import WatchedConnection, end_session


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if pool := settings_dict["OPTIONS"].get("pool"):
            pool["connection_class"] = WatchedConnection
        super().__init__(settings_dict, *args, **kwargs)

    def commit(self) -> None:
        """If only the answer was lost, a failure would make the caller repeat or disown what did happen."""
        session, hooks = self.connection, self.run_on_commit
        if not isinstance(session, WatchedConnection) or session.info.transaction_status != TransactionStatus.INTRANS:
            return super().commit()
        with self.wrap_database_errors:
            [(transaction_id,)] = session.execute("SELECT pg_current_xact_id_if_assigned()::text")
        try:
            return super().commit()
        except OperationalError:
            if not (session.closed and self._was_committed(session.session_name, transaction_id)):
                raise
        self.run_on_commit, self.run_commit_hooks_on_set_autocommit_on = hooks, True
        return None

    def _was_committed(self, session_name: str, transaction_id: str | None) -> bool:
        self.close()
        self.ensure_connection()
        with self.wrap_database_errors:
            end_session(self.connection, session_name)
            [(status,)] = self.connection.execute("SELECT pg_xact_status(%s::xid8)", [transaction_id])
        return bool(status == "committed")
