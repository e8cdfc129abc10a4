"""What `bench.soak` runs on: its processes, and a source of each sort."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web

from bench.servers import TOOLHUB, Toolhub

_MOCK_SERVER = Path(__file__).parent / "peers" / "mock_upstream.py"


class Node:
    """A process that is started again after each kill."""

    def __init__(self, toolhub: Toolhub, *arguments: str, port: int = 0) -> None:
        self._command = [TOOLHUB, *arguments, *(["--port", str(port)] if port else [])]
        self._environment = toolhub.environment
        self.port = port
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, env=self._environment, stdout=subprocess.DEVNULL)

    def kill_and_start(self) -> None:
        self.process.kill()
        self.process.wait()
        self.start()

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def measure(self) -> dict[str, float]:
        pid = self.process.pid
        resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return {"MB": resident / 1e6, "descriptors": len(os.listdir(f"/proc/{pid}/fd"))}


def make_database(path: Path, slugs: list[str]) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE owners (slug TEXT)")
        database.executemany("INSERT INTO owners VALUES (?)", [(each,) for each in slugs])


def sources(database: Path, echo_port: int) -> dict:
    """Each tenant's grants fix `slug`, so an answer shows whose call it was."""
    text = {"type": "string"}
    echo = {"path": "/{slug}/{word}", "input_schema": {"properties": {"slug": text, "word": text}}}
    owner = {"statement": "SELECT slug FROM owners WHERE slug = :slug"}
    return {
        "web": {
            "kind": "http",
            "base_url": f"http://127.0.0.1:{echo_port}",
            "allow_private_network": True,
            "tools": {"echo": {"description": "Answers its path.", **echo}},
        },
        "db": {"kind": "sql", "path": str(database), "tools": {"owner": {"description": "Answers one row.", **owner}}},
        "child": {"kind": "mcp", "command": sys.executable, "args": [str(_MOCK_SERVER)], "prefix": "child"},
    }


@contextlib.asynccontextmanager
async def echoing(port: int) -> AsyncIterator[None]:
    async def echo(request: web.BaseRequest) -> web.Response:
        return web.Response(text=request.path)

    runner = web.ServerRunner(web.Server(echo))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield
    finally:
        await runner.cleanup()
