"""Holds replies until their clients read them: in memory up to a tenant's limit, and past it in a temporary file.

The size of a reply is not known until its work is done, so refusing new work cannot bound memory by itself.
"""

import asyncio
import os
import tempfile
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Self

from toolhub.guards.fairness.threads import current_lane, using
from toolhub.transport.protocol.messages import RATE_LIMITED, RpcError

#: These three limits are for one tenant, in one process.
MAX_BYTES_IN_MEMORY = 16 * 2**20
#: With this much unread, a request is refused before it runs.
REFUSING_BYTES = 512 * 2**20
#: With this much unread, even the reply of a request that ran is not kept.
MAX_BYTES = 2**30
#: A reply is handed to its connection in pieces, so that the connection's own buffer stays small.
PIECE_BYTES = 2**18
#: An outbox always has room for this much, so keep-alives and errors need no file.
_SMALL_BYTES = 2**14
_NO_ROOM = (
    "The request was carried out, but there is no room for its reply, "
    "because this tenant's clients have left too much unread."
)


@dataclass(slots=True)
class Backlog:
    """The bytes that all of a tenant's outboxes hold."""

    in_memory: int = 0
    on_disk: int = 0

    def check_room(self) -> None:
        if self.in_memory + self.on_disk >= REFUSING_BYTES:
            problem = f"This tenant's clients have left {REFUSING_BYTES >> 20} MiB of replies unread. Read those first."
            raise RpcError(RATE_LIMITED, problem, status=429, retry_after=1)


class Outbox:
    """A queue of bytes. Whoever makes one must `clear` it in the end, as a `with` block does."""

    def __init__(self, backlog: Backlog) -> None:
        #: The bytes that were added and not yet taken.
        self.size = 0
        self._backlog = backlog
        self._parts: deque[bytes] = deque()
        #: How much of the first part was taken.
        self._taken = 0
        self._file: IO[bytes] | None = None
        self._read_to = self._written_to = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.clear()

    def add(self, data: bytes) -> None:
        """Raises RpcError when there is no room for it, and then keeps none of it."""
        if self._fits_in_memory(data):
            self._parts.append(data)
            self._backlog.in_memory += len(data)
        else:
            _write_and_close(self._new_descriptor(), data, self._written_to)
            self._count_on_disk(data)
        self.size += len(data)

    async def add_large(self, data: bytes) -> None:
        """Add what may take long to write. Nothing else may be added meanwhile, or after this has failed."""
        if len(data) <= PIECE_BYTES or self._fits_in_memory(data):
            self.add(data)
            return
        descriptor, offset = self._new_descriptor(), self._written_to
        self._count_on_disk(data)
        with using(current_lane, "spooling"):
            # The thread must run even if this task is cancelled, since it closes the descriptor.
            await asyncio.shield(asyncio.to_thread(_write_and_close, descriptor, data, offset))
        self.size += len(data)

    def take(self, limit: int = PIECE_BYTES) -> bytes:
        """The oldest bytes, up to `limit`."""
        pieces, wanted = [], min(limit, self.size)
        while self._parts and wanted:
            part = self._parts[0]
            pieces.append(piece := part[self._taken : self._taken + wanted])
            wanted -= len(piece)
            self._taken += len(piece)
            if self._taken == len(part):
                self._backlog.in_memory -= len(self._parts.popleft())
                self._taken = 0
        if self._file and wanted:
            pieces.append(os.pread(self._file.fileno(), wanted, self._read_to))
            self._read_to += len(pieces[-1])
        data = b"".join(pieces)
        self.size -= len(data)
        if not self.size and self._read_to == self._written_to:
            self.clear()
        return data

    def clear(self) -> None:
        self._backlog.in_memory -= sum(map(len, self._parts))
        self._backlog.on_disk -= self._written_to
        self._parts.clear()
        if self._file:
            self._file.close()
        self._file = None
        self.size = self._taken = self._read_to = self._written_to = 0

    def _fits_in_memory(self, data: bytes) -> bool:
        has_room = self._backlog.in_memory < MAX_BYTES_IN_MEMORY or self.size + len(data) <= _SMALL_BYTES
        return has_room and not self._file

    def _count_on_disk(self, data: bytes) -> None:
        self._written_to += len(data)
        self._backlog.on_disk += len(data)

    def _new_descriptor(self) -> int:
        """A write has its own descriptor of the file, because `clear` may close the file while a thread writes."""
        if self._backlog.in_memory + self._backlog.on_disk < MAX_BYTES:
            with suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - `clear` closes it
                return os.dup(self._file.fileno())
        raise RpcError(RATE_LIMITED, _NO_ROOM)


def _write_and_close(descriptor: int, data: bytes, offset: int) -> None:
    with suppress(OSError), open(descriptor, "wb", buffering=0):
        if os.pwrite(descriptor, data, offset) == len(data):
            return
    raise RpcError(RATE_LIMITED, _NO_ROOM)
