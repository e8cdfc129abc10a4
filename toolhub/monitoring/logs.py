"""Formats the process's own log: with the request's id, and without secrets."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str] = ContextVar("request_id", default="")


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        # This is imported late, since every command sets up logging and most never log.
        from toolhub.guards.secrets.masking import mask_likely_secrets

        message = mask_likely_secrets(super().format(record))
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        context = ({"request_id": request_id.get()} if request_id.get() else {}) | getattr(record, "fields", {})
        if self._as_json:
            return json.dumps(
                {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message, **context}
            )
        return " ".join([time, record.levelname, f"{record.name}:", message, *(f"{k}={v}" for k, v in context.items())])
