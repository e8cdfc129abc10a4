"""Runs functions in child processes, with a budget of time and memory and a fair share for each tenant."""

import asyncio
import contextlib
import marshal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar, cast

from asgiref.sync import async_to_sync

from toolhub.contracts import OverBudget, ToolError
from toolhub.guards.compute import worker
from toolhub.guards.fairness.threads import FairExecutor, current_tenant

MAX_PROCESSES = 8
MEMORY_BYTES = 512 * 2**20
#: This is processor time, so a busy machine does not change the outcome.
BUDGET_SECONDS = 2.0
IDLE_SECONDS = 60.0
#: A child that is stuck is killed after this many times its budget by the clock. It has a low priority, so on a busy
#: machine it may get less than a tenth of a processor.
_CLOCK_FACTOR = 30
#: Each `TemporaryPool` that has a child holds one of these threads, since such pools run on several event loops.
_places = FairExecutor("compute", threads=6, share=2)
_T = TypeVar("_T")


class ComputePool:
    """Child processes that start on first use and stop when idle.

    A tenant runs one function at a time, and keeps its process in between, so that another tenant who has one
    killed never makes it wait for a new one. When all processes are busy, tenants take turns.
    """

    def __init__(self, memory_bytes: int = MEMORY_BYTES) -> None:
        self._memory_bytes = memory_bytes
        self._slots = asyncio.Semaphore(MAX_PROCESSES)
        self._turns: weakref.WeakValueDictionary[int, asyncio.Lock] = weakref.WeakValueDictionary()
        self._busy: set[_Child] = set()
        #: By tenant, the longest idle first, each with the timer that stops it.
        self._idle: dict[int, tuple[_Child, asyncio.TimerHandle]] = {}

    async def run(self, function: Callable[..., _T], *arguments: Any, seconds: float = BUDGET_SECONDS) -> _T:
        """Call a module-level function, whose arguments and result are JSON values, bytes or tuples.

        A ValueError of the function is raised as ToolError, and running out of time or memory as OverBudget.
        Cancelling the call kills the process.
        """
        tenant = current_tenant.get()
        async with self._turns.setdefault(tenant, asyncio.Lock()), self._slots:
            request = worker.encode((function.__module__, function.__name__, arguments, seconds))
            child = self._child_for(tenant)
            self._busy.add(child)
            try:
                async with asyncio.timeout(max(seconds, BUDGET_SECONDS) * _CLOCK_FACTOR):
                    status, value = await child.exchange(request)
            except BaseException as error:
                child.kill()
                if isinstance(error, OSError):
                    raise OverBudget("The work takes more time or memory than one call may use.") from None
                raise
            finally:
                self._busy.remove(child)
            self._idle[tenant] = child, asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop, tenant)
        if status == worker.REFUSED:
            raise ToolError(value)
        if status == worker.FAILED:
            raise RuntimeError(f"{function.__name__} failed in a compute process:\n{value}")
        return cast(_T, value)

    def close(self) -> None:
        for tenant in list(self._idle):
            self._stop(tenant)
        for child in self._busy:
            child.process.kill()

    def _child_for(self, tenant: int) -> "_Child":
        if tenant in self._idle:
            child = self._take(tenant)
        elif len(self._busy) + len(self._idle) >= MAX_PROCESSES:
            child = self._take(next(iter(self._idle)))
        else:
            return _Child(self._memory_bytes)
        if child.process.poll() is None:
            return child
        child.kill()
        return _Child(self._memory_bytes)

    def _take(self, tenant: int) -> "_Child":
        child, timer = self._idle.pop(tenant)
        timer.cancel()
        return child

    def _stop(self, tenant: int) -> None:
        self._take(tenant).kill()


class TemporaryPool(ComputePool):
    """A pool for one piece of work that may have no hub, such as an import. It must be closed.

    A process has only a few of these with a child at once. The others wait, and tenants take turns.
    """

    def __init__(self, memory_bytes: int = MEMORY_BYTES) -> None:
        super().__init__(memory_bytes)
        self._place: Future[None] | None = None
        self._admitted, self._closed = asyncio.Event(), threading.Event()

    async def run(self, function: Callable[..., _T], *arguments: Any, seconds: float = BUDGET_SECONDS) -> _T:
        loop = asyncio.get_running_loop()

        def hold_place() -> None:
            loop.call_soon_threadsafe(self._admitted.set)
            self._closed.wait()

        self._place = self._place or _places.submit_for(current_tenant.get(), hold_place)
        await self._admitted.wait()
        return await super().run(function, *arguments, seconds=seconds)

    def close(self) -> None:
        super().close()
        self._closed.set()
        if self._place:
            self._place.cancel()


def with_own_pool(work: Callable[[ComputePool], Awaitable[_T]]) -> _T:
    """Run work from synchronous code that may have no hub, such as a save. The pool ends with the work."""

    async def run() -> _T:
        with contextlib.closing(TemporaryPool()) as pool:
            return await work(pool)

    # Under ASGI the work would otherwise run on the server's own event loop.
    return async_to_sync(run, force_new_loop=True)()


class _Child:
    def __init__(self, memory_bytes: int) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            # Popen uses vfork. With uvloop's subprocesses, the loop would wait while the server's memory is mapped.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, str(memory_bytes)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                # A library that runs out of memory may print the value that it was working on.
                stderr=subprocess.DEVNULL,
                process_group=0,
            )

    async def exchange(self, request: bytes) -> Any:
        """Raises OSError when the process has ended."""
        await asyncio.get_running_loop().sock_sendall(self._socket, worker.HEADER.pack(len(request)) + request)
        (length,) = worker.HEADER.unpack(await self._receive(worker.HEADER.size))
        return marshal.loads(await self._receive(length))

    async def _receive(self, length: int) -> bytearray:
        received = bytearray()
        while len(received) < length:
            chunk = await asyncio.get_running_loop().sock_recv(self._socket, min(length - len(received), 2**18))
            if not chunk:
                raise ConnectionResetError
            received += chunk
        return received

    def kill(self) -> None:
        self.process.kill()
        self._socket.close()
        # A large process takes a while to end.
        threading.Thread(target=self.process.wait, name="toolhub-compute-wait", daemon=True).start()
