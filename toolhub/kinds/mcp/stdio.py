"""The way to a child: its output and input, one message to a line."""

import anyio
from mcp.shared.message import SessionMessage

from toolhub.contracts import ToolError
from toolhub.guards.children.launching import Child, Launcher
from toolhub.kinds.mcp.links import TOO_LARGE, Link, decode, encode


class Stdio(Link):
    _child: Child

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._started = False

    async def open(self) -> None:
        self._child = await self._launcher.start()
        self._started = True

    async def close(self) -> None:
        if self._started:
            await self._child.stop()

    async def send(self, item: SessionMessage) -> None:
        try:
            self._child.stdin.write(encode(item.message) + b"\n")
            await self._child.stdin.drain()
        except (OSError, RuntimeError):
            raise anyio.BrokenResourceError from None

    async def __anext__(self) -> SessionMessage:
        while line := await self._read_line():
            # Many servers also print banners and logs here.
            if message := decode(line):
                return SessionMessage(message)
        raise await self._child.failure()

    async def _read_line(self) -> bytes:
        try:
            return await self._child.stdout.readline()
        except ValueError:
            raise ToolError(TOO_LARGE) from None
