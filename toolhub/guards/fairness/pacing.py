"""Spaces out a tenant's library calls that keep the interpreter's lock from start to end."""

import contextlib
import threading
import time
import weakref
from collections.abc import Iterator

from toolhub.guards.fairness.threads import current_tenant

_FREE_SECONDS = 0.002
_REST_FACTOR = 4
_locks: weakref.WeakValueDictionary[int, threading.Lock] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def paced() -> Iterator[None]:
    """Run one such block at a time for each tenant, and rest after a costly one. Use it only in a thread.

    A call needs the interpreter's lock dozens of times. If such blocks ran back to back, it would wait for one of them
    each time. With the rests it waits for one at most, so the caller must only keep each block short.
    """
    with _locks.setdefault(current_tenant.get(), threading.Lock()):
        began = time.thread_time()
        try:
            yield
        finally:
            if (spent := time.thread_time() - began) > _FREE_SECONDS:
                time.sleep(spent * _REST_FACTOR)
