"""Shares a pool of threads between tenants, so that one tenant's backlog never stands before another's work."""

import functools
import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

#: The id of the tenant for which this task works, or 0 for Toolhub's own work. Tasks that it starts inherit it.
current_tenant: ContextVar[int] = ContextVar("current_tenant", default=0)

_P = ParamSpec("_P")
_T = TypeVar("_T")


class FairExecutor(ThreadPoolExecutor):
    """A thread pool in which each tenant uses at most `share` threads, and tenants take turns when all are busy.

    Work beyond a tenant's share waits in that tenant's own queue. It holds no thread there, and can be cancelled.
    """

    def __init__(self, name: str, threads: int, share: int) -> None:
        super().__init__(threads, thread_name_prefix=f"toolhub-{name}")
        self._share = share
        self._queues_lock = threading.Lock()
        self._queues: dict[int, deque[tuple[Future[Any], Callable[[], Any]]]] = {}
        self._turns: Counter[int] = Counter()

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        tenant, future = current_tenant.get(), Future[_T]()
        with self._queues_lock:
            self._queues.setdefault(tenant, deque()).append((future, functools.partial(fn, *args, **kwargs)))
            if self._turns[tenant] < self._share:
                super().submit(self._take_turn, tenant)
                self._turns[tenant] += 1
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Work that still waits in a tenant's queue is always cancelled."""
        with self._queues_lock:
            queues, self._queues = self._queues, {}
        for queue in queues.values():
            for future, _ in queue:
                future.cancel()
        super().shutdown(wait, cancel_futures=cancel_futures)

    def _take_turn(self, tenant: int) -> None:
        """Run the tenant's oldest work. If it has more, it then goes to the back of the pool's line."""
        with self._queues_lock:
            queue = self._queues.get(tenant)
            oldest = queue.popleft() if queue else None
        if oldest:
            _run(*oldest)
        with self._queues_lock:
            if self._queues.get(tenant):
                super().submit(self._take_turn, tenant)
                return
            self._queues.pop(tenant, None)
            self._turns[tenant] -= 1
            if not self._turns[tenant]:
                del self._turns[tenant]


def _run(future: Future[_T], work: Callable[[], _T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
