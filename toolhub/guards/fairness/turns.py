"""Shares the event loop between tenants, by measuring how long each has used it.

Code that works for a tenant awaits `Share.turn` before each step. The time until the next such call, or until the
loop has gone round, is charged to that tenant. A tenant that keeps the loop from going round, or takes more than half
of it while another's request is running, is paused briefly. Any other tenant never waits.
"""

import asyncio
import functools
import heapq
import itertools
from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter

#: How much of the loop's time a tenant uses before it may be paused.
SLICE_SECONDS = 0.004
#: It is short, because a tenant can be charged for time that a thread or the garbage collector took.
LONGEST_PAUSE = 0.01
#: A pause ends early once this many passes in a row were so short that the loop can have had nothing else to do.
_IDLE_PASSES = 4
_IDLE_SECONDS = 0.000_03
_WOKEN_AT_ONCE = 32


class Turns:
    """The shares of one event loop."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        #: The requests in progress, of all tenants.
        self.requests = 0
        #: How often the loop has gone round after some tenant's step.
        self.passes = 0
        #: The share that is being charged, and since when.
        self.holder: Share | None = None
        self.since = 0.0
        self.tickets = itertools.count(1)
        self._shares: dict[int, Share] = {}

    def share(self, tenant_id: int) -> "Share":
        """Work that belongs to no tenant has the id 0."""
        if tenant_id not in self._shares:
            self._shares[tenant_id] = Share(self)
        return self._shares[tenant_id]

    def end_pass(self) -> None:
        assert self.holder
        self.holder.used += perf_counter() - self.since
        self.holder = None
        self.passes += 1


current_turns: ContextVar[Turns | None] = ContextVar("current_turns", default=None)


def share_of(tenant_id: int | None) -> "Share":
    """The tenant's share of the server's loop. On any other loop, the caller gets a share of its own."""
    turns = current_turns.get()
    if turns is None or turns.loop is not asyncio.get_running_loop():
        turns = Turns()
    return turns.share(tenant_id or 0)


class Share:
    """One tenant's use of the loop. A `with` block on it marks a request in progress, which others give way to."""

    __slots__ = ("_began", "_first_pass", "_paused", "_requests", "_turns", "_waiting", "used")

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._requests = 0
        self._paused = False
        #: A heap, by ticket. One who is woken in vain keeps its ticket, and so its place.
        self._waiting: list[tuple[int, Callable[[], None]]] = []
        self._begin_slice()

    def __enter__(self) -> None:
        self._requests += 1
        self._turns.requests += 1

    def __exit__(self, *details: object) -> None:
        self._requests -= 1
        self._turns.requests -= 1

    def must_wait(self) -> bool:
        """Charge this tenant from now on, and say whether it is paused. Asking first saves making a coroutine."""
        turns, now = self._turns, perf_counter()
        if turns.holder is None:
            turns.loop.call_soon(turns.end_pass)
        else:
            turns.holder.used += now - turns.since
        turns.holder, turns.since = self, now
        if self.used > SLICE_SECONDS and not self._paused:
            self._end_slice(now)
        return self._paused

    async def turn(self) -> None:
        """Return when the tenant may go on, which is usually at once."""
        ticket = 0
        while self.must_wait():
            ticket = ticket or next(self._turns.tickets)
            woken = self._turns.loop.create_future()
            self.call_in_turn(functools.partial(_wake, woken), ticket)
            await woken

    def call_in_turn(self, callback: Callable[[], None], ticket: int = 0) -> None:
        """Call it soon, with only a few others in the same pass, and not during a pause."""
        if not (self._waiting or self._paused):
            self._turns.loop.call_soon(self._wake_some)
        heapq.heappush(self._waiting, (ticket or next(self._turns.tickets), callback))

    def _begin_slice(self) -> None:
        self.used, self._began, self._first_pass = 0.0, perf_counter(), self._turns.passes

    def _end_slice(self, now: float) -> None:
        owed = min(2 * self.used - (now - self._began), LONGEST_PAUSE)
        held_the_loop = self._turns.passes - self._first_pass < 2
        if held_the_loop or (owed > 0 and self._others_are_served()):
            self._paused = True
            self._pause(now + owed, now, 0)
        else:
            self._begin_slice()

    def _others_are_served(self) -> bool:
        return self._turns.requests > self._requests

    def _pause(self, ends: float, last_pass: float, idle_passes: int) -> None:
        """Let the loop take in what is waiting, and stay paused to the end if that is another tenant's request.

        An idle loop also frees the interpreter's lock, without which that request's thread would crawl.
        """
        now = perf_counter()
        if self._others_are_served():
            self._turns.loop.call_later(ends - now, self._resume)
        elif idle_passes < _IDLE_PASSES:
            was_idle = now - last_pass < _IDLE_SECONDS or now > ends
            self._turns.loop.call_soon(self._pause, ends, now, idle_passes + 1 if was_idle else 0)
        else:
            self._resume()

    def _resume(self) -> None:
        self._paused = False
        self._begin_slice()
        self._wake_some()

    def _wake_some(self) -> None:
        if self._waiting and not self.must_wait():
            waiting = self._waiting
            callbacks = [heapq.heappop(waiting)[1] for _ in range(min(len(waiting), _WOKEN_AT_ONCE))]
            if waiting:
                self._turns.loop.call_soon(self._wake_some)
            for callback in callbacks:
                callback()


def _wake(woken: asyncio.Future[None]) -> None:
    if not woken.done():
        woken.set_result(None)
