"""Shares a pool of threads between tenants, so that one tenant's backlog never stands before another's work."""

import contextlib
import functools
import sys
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

#: The id of the tenant for which this task works, or 0 for Toolhub's own work. Tasks that it starts inherit it.
current_tenant: ContextVar[int] = ContextVar("current_tenant", default=0)
#: The work of requests that anyone can send is queued under this id, apart from that of Toolhub and of its tenants.
STRANGERS = -1
#: A tenant has a share of threads in each lane. Work that may be slow names one, and so leaves the default lane free.
current_lane: ContextVar[str] = ContextVar("current_lane", default="")
#: After each system call, a thread waits this long for each thread that computes. A call makes dozens of system
#: calls, so Python's default of 5 ms is too long.
_SWITCH_SECONDS = 0.0005

_P = ParamSpec("_P")
_T = TypeVar("_T")


@contextlib.contextmanager
def using(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class FairExecutor(ThreadPoolExecutor):
    """A thread pool in which each tenant uses at most `share` threads, and half as many more in each named lane.

    Work beyond a share waits in a queue of its own. It holds no thread there, and can be cancelled.
    When all threads are busy, the queues take turns.
    """

    def __init__(self, name: str, threads: int, share: int) -> None:
        super().__init__(threads, thread_name_prefix=f"toolhub-{name}")
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._share = share
        self._queues_lock = threading.Lock()
        self._queues: dict[Hashable, OrderedDict[Future[Any], Callable[[], Any]]] = {}
        self._turns: Counter[Hashable] = Counter()

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        lane = current_lane.get()
        # Every further thread that computes makes all others wait longer for the interpreter's lock.
        share = max(1, self._share // 2) if lane else self._share
        return self._enqueue((current_tenant.get(), lane), functools.partial(fn, *args, **kwargs), share)

    def submit_for(self, owner: Hashable, work: Callable[[], _T]) -> Future[_T]:
        """Run work within the share of `owner`, whatever the current tenant and lane."""
        return self._enqueue(owner, work, self._share)

    def _enqueue(self, owner: Hashable, work: Callable[[], _T], share: int) -> Future[_T]:
        future = Future[_T]()
        future.add_done_callback(functools.partial(self._forget, owner))
        with self._queues_lock:
            self._queues.setdefault(owner, OrderedDict())[future] = work
            if self._turns[owner] < share:
                super().submit(self._take_turn, owner)
                self._turns[owner] += 1
        return future

    def works_for(self, owner: Hashable) -> bool:
        return owner in self._turns

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Work that still waits in a queue is always cancelled."""
        with self._queues_lock:
            queues, self._queues = self._queues, {}
        for queue in queues.values():
            for future in queue:
                future.cancel()
        super().shutdown(wait, cancel_futures=cancel_futures)

    def _forget(self, owner: Hashable, future: Future[Any]) -> None:
        """Cancelled work leaves its queue at once, or calls that are cancelled behind slow ones would fill memory."""
        if future.cancelled():
            with self._queues_lock:
                if queue := self._queues.get(owner):
                    queue.pop(future, None)

    def _take_turn(self, owner: Hashable) -> None:
        """Run the owner's oldest work. If it has more, it then goes to the back of the pool's line."""
        with self._queues_lock:
            queue = self._queues.get(owner)
            oldest = queue.popitem(last=False) if queue else None
        if oldest:
            _run(*oldest)
        with self._queues_lock:
            if self._queues.get(owner):
                super().submit(self._take_turn, owner)
                return
            self._queues.pop(owner, None)
            self._turns[owner] -= 1
            if not self._turns[owner]:
                del self._turns[owner]


def _run(future: Future[_T], work: Callable[[], _T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
