"""Serves one caller on standard input and output."""

import asyncio
import contextlib
import fcntl
import os
import signal
import stat
import sys
from collections import deque

from toolhub.contracts.protocol import INVALID_REQUEST
from toolhub.guards.fairness.turns import share_of
from toolhub.runtime.access import Caller
from toolhub.runtime.hub import Hub
from toolhub.terminal.lines import READ_BYTES, TOO_LONG, LineSplitter
from toolhub.transport.allowances import Allowance
from toolhub.transport.conversation import Conversation
from toolhub.transport.protocol.messages import RpcError

_PIPE_BYTES = 2**20


async def serve(hub: Hub, caller: Caller, descriptor: int) -> None:
    """Serve until the input ends, the output is closed, or a signal arrives."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, task.cancel)
    if sys.platform == "linux":
        # In a pipe of the usual 64 KiB, a large message makes the two processes wait for each other many times.
        for each in (0, descriptor):
            with contextlib.suppress(OSError):
                fcntl.fcntl(each, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        # Once glibc has freed a block of this size, it stops handing the memory of each large message back
        # to the kernel, only to fault it in again for the next.
        bytes(8 * _PIPE_BYTES)
    output = _Output(descriptor, task)
    conversation = Conversation(hub, caller, Allowance(share_of(caller.tenant.id)), output.write)

    def on_line(line: bytes | None) -> None:
        if line is None:
            conversation.push(RpcError(INVALID_REQUEST, TOO_LONG).response(None))
        else:
            conversation.receive_line(line)

    try:
        with contextlib.suppress(asyncio.CancelledError):
            await _read(LineSplitter(on_line))
            await conversation.finish()
            await output.written.wait()
    finally:
        conversation.abandon()
        # A terminal is shared with the shell, which expects it back as it was.
        for each in (0, descriptor):
            os.set_blocking(each, True)


async def _read(lines: LineSplitter) -> None:
    """Read on the event loop itself. Handing each line over from a thread would double the time of a call."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def read() -> None:
        try:
            chunk = os.read(0, READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        lines.feed(chunk)
        if not chunk:
            ended.set()

    mode = os.fstat(0).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(0):
        loop.add_reader(0, read)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(0)
    # A file cannot be polled, and is always ready.
    while not ended.is_set():
        read()
        await asyncio.sleep(0)


class _Output:
    """Standard output without blocking, so that a host may send many requests before it reads any response."""

    def __init__(self, descriptor: int, serving: asyncio.Task[object]) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._serving = serving
        self._unwritten: deque[bytes | memoryview] = deque()
        self.written = asyncio.Event()
        self.written.set()

    def write(self, message: bytes) -> None:
        self._unwritten.append(message + b"\n")
        if self.written.is_set():
            self._write_some()
            if self._unwritten:
                self.written.clear()
                self._serving.get_loop().add_writer(self._descriptor, self._write_more)

    def _write_more(self) -> None:
        self._write_some()
        if not self._unwritten:
            self._serving.get_loop().remove_writer(self._descriptor)
            self.written.set()

    def _write_some(self) -> None:
        try:
            while self._unwritten:
                count = os.write(self._descriptor, self._unwritten[0])
                if count < len(first := self._unwritten.popleft()):
                    self._unwritten.appendleft(memoryview(first)[count:])
                    return
        except BlockingIOError:
            pass
        except OSError:
            self._unwritten.clear()
            self._serving.cancel()
