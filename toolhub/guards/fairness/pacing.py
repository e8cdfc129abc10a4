"""Spaces out a tenant's library calls that keep the interpreter's lock from start to end."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolhub.guards.fairness.threads import current_tenant

_FREE_SECONDS = 0.002
_REST_FACTOR = 4


@dataclass
class _Pace:
    lock: threading.Lock = field(default_factory=threading.Lock)
    rests_until: float = 0.0


#: The interpreter's lock belongs to the process, so this does too.
_paces: dict[int, _Pace] = {}


@contextlib.contextmanager
def paced() -> Iterator[None]:
    """Run one such block at a time for each tenant, with a rest after a costly one. Use it only in a thread.

    A call needs the interpreter's lock dozens of times. If such blocks ran back to back, it would wait for one of them
    each time. With the rests it waits for one at most, so the caller must only keep each block short.
    """
    pace = _paces.setdefault(current_tenant.get(), _Pace())
    with pace.lock:
        if (rest := pace.rests_until - time.monotonic()) > 0:
            time.sleep(rest)
        began = time.thread_time()
        try:
            yield
        finally:
            if (spent := time.thread_time() - began) > _FREE_SECONDS:
                pace.rests_until = time.monotonic() + spent * _REST_FACTOR
