"""Bounds how long the connections of one client may read before the event loop turns to other work."""

import asyncio

_TURN_SECONDS = 0.002


class Throttle:
    """The loop reads all that is ready on every socket in one turn, and a service decides how much that is.

    So the client's sockets rest for as long as they were read, since other work may need many turns of the loop.
    """

    def __init__(self) -> None:
        self.transports: set[asyncio.Transport] = set()
        self._spent = 0.0

    def charge(self, seconds: float) -> None:
        self._spent += seconds
        if self._spent > _TURN_SECONDS:
            rest, self._spent = self._spent, 0
            reading = [each for each in self.transports if not each.is_closing()]
            for transport in reading:
                transport.pause_reading()
            asyncio.get_running_loop().call_later(rest, _resume, reading)


def _resume(transports: list[asyncio.Transport]) -> None:
    for transport in transports:
        if not transport.is_closing():
            transport.resume_reading()
