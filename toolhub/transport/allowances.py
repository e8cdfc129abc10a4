"""What each tenant's requests may take of a process: time on the event loop, and memory on their way in and out."""

import asyncio
from collections import deque

from toolhub.guards.fairness.turns import Share, Turns
from toolhub.transport.outbox import Backlog
from toolhub.transport.protocol.messages import RATE_LIMITED, RpcError

#: For the large bodies that are being read.
MAX_BYTES_ARRIVING = 48 * 2**20
#: For the decoded form of the large requests that are running.
MAX_BYTES_RUNNING = 128 * 2**20
#: It is less than the time after which a connection counts as stalled.
WAIT_SECONDS = 25


class Budget:
    """A semaphore that counts bytes. Those who wait are served in order."""

    __slots__ = ("_free", "_waiting")

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: deque[tuple[int, asyncio.Future[None]]] | None = None

    async def take(self, size: int) -> None:
        """Raises RpcError when there is no room in time."""
        if size <= self._free and not self._waiting:
            self._free -= size
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiting = self._waiting or deque()
        self._waiting.append((size, granted))
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                await granted
        except (TimeoutError, asyncio.CancelledError) as error:
            self.give_back(0 if granted.cancelled() else size)
            if isinstance(error, asyncio.CancelledError):
                raise
            problem = "Too many large requests are in progress. Send this one again when some have ended."
            raise RpcError(RATE_LIMITED, problem, status=429, retry_after=1) from None

    def give_back(self, size: int) -> None:
        self._free += size
        while self._waiting and (self._waiting[0][0] <= self._free or self._waiting[0][1].cancelled()):
            wanted, granted = self._waiting.popleft()
            if not granted.cancelled():
                self._free -= wanted
                granted.set_result(None)


class Allowance:
    __slots__ = ("arriving", "backlog", "running", "share")

    def __init__(self, share: Share) -> None:
        self.share = share
        self.arriving = Budget(MAX_BYTES_ARRIVING)
        self.running = Budget(MAX_BYTES_RUNNING)
        self.backlog = Backlog()


class Allowances(dict[int, Allowance]):
    """By tenant id. Requests that prove no tenant share the id 0."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns

    def __missing__(self, tenant_id: int) -> Allowance:
        return self.setdefault(tenant_id, Allowance(self._turns.share(tenant_id)))
