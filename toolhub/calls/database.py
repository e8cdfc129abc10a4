"""Runs database work off the event loop, on a fixed number of threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

from django.db import connection

_P = ParamSpec("_P")
_T = TypeVar("_T")


class DatabaseLane:
    """Threads of its own, so that one sort of work never queues behind another."""

    def __init__(self, name: str, threads: int = 1) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix=f"toolhub-{name}")

    async def run(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        def run_and_release() -> _T:
            try:
                return work(*args, **kwargs)
            finally:
                # Closing hands a PostgreSQL connection back to the pool. SQLite's is cheaper kept open.
                if connection.vendor != "sqlite" or connection.errors_occurred:
                    connection.close()

        return await asyncio.get_running_loop().run_in_executor(self._executor, run_and_release)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


def close_database() -> None:
    """Before starting other processes: neither a connection nor a pool may cross a fork."""
    connection.close()
    if connection.vendor == "postgresql":
        connection.close_pool()  # type: ignore[attr-defined]
