"""Each sort of tool through each interface, one call at a time, with 5 KB of text and with 50 KB. Medians in ms."""

import argparse
import contextlib
import http.client
import json
import random
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode

from bench.load import LEGACY, Target, request
from bench.proxy import MOCK
from bench.servers import HIGH_LIMIT, TOOLHUB, Toolhub
from bench.transports import Wire, encoded, on_sse, on_stdio
from tests.support.web import WebService, reply

SIZES = (100, 1000)
RUNS = 21
#: Ends each text.
MARK = "zebra"
SCRIPT = "return (await call('files/read_file', path=path, end_line=1000))[-100:]"
SESSION = """from django.test import Client
client = Client()
client.force_login(User.objects.create_superuser("timer"))
print(*(f"{name}={each.value}" for name, each in client.cookies.items()), Tenant.objects.get().pk)"""

#: Calls a tool, and gives the whole reply.
Interface = Callable[[str, dict], bytes]


def lines(count: int) -> list[str]:
    letters = random.Random(count)
    return ["".join(letters.choices("abcdefgh é", k=44)) for _ in range(count - 1)] + [f"last {MARK}"]


def calls(size: int) -> dict[str, tuple[str, dict, str]]:
    """Each a tool, its arguments, and what the reply must hold."""
    text, path = " ".join(lines(size)[:-1]), f"{size}/all.txt"
    return {
        "hello": ("hello", {"name": text}, "Hello, "),
        "calculate": ("calculate", {"expression": "+".join(["7"] * (size // 10))}, str(size // 10 * 7)),
        "read": ("read_file", {"path": path, "end_line": size}, MARK),
        "write": ("write_file", {"path": "written.txt", "content": text}, "written.txt"),
        "list": ("list_files", {"path": str(size), "max_results": size + 1}, "all.txt"),
        "search": ("search_in_files", {"path": str(size), "keyword": MARK[1:]}, MARK),
        "http": ("fetch", {"size": size}, MARK),
        "sql": ("rows", {"size": size}, MARK),
        "hosted": ("child_hello", {"name": text}, "Hello, "),
        "script": ("ending", {"path": path}, MARK),
    }


def installation(folder: Path, service: str) -> Toolhub:
    with contextlib.closing(sqlite3.connect(folder / "lines.db")) as database, database:
        database.execute("CREATE TABLE lines (size INTEGER, line TEXT)")
        for size in SIZES:
            database.executemany("INSERT INTO lines VALUES (?, ?)", [(size, line) for line in lines(size)])
            (place := folder / "root" / str(size)).mkdir(parents=True)
            (place / "all.txt").write_text("\n".join(lines(size)))
            for number, line in enumerate(lines(size)[:-1]):
                (place / f"{number}.txt").write_text(line)

    def tool(name: str, argument: str, kind: str, **fields: object) -> dict:
        return {name: {"description": "Is timed.", "input_schema": {"properties": {argument: {"type": kind}}}} | fields}

    fetch = tool("fetch", "size", "integer", path="/{size}")
    rows = tool("rows", "size", "integer", statement="SELECT line FROM lines WHERE size = :size")
    sources = {
        "web": {"kind": "http", "base_url": service, "allow_private_network": True, "tools": fetch},
        "db": {"kind": "sql", "path": str(folder / "lines.db"), "max_rows": max(SIZES), "tools": rows},
        "child": {"kind": "mcp", "command": MOCK[0], "args": MOCK[1:], "prefix": "child"},
        "steps": {"kind": "script", "tools": tool("ending", "path", "string", code=SCRIPT, read_only=True)},
    }
    tenant = {
        "tools": [f"{name}/*" for name in ("basics", "files", *sources)],
        "roots": {"root": {"path": str(folder / "root"), "writable": True}},
        "rate_limit": HIGH_LIMIT,
    }
    return Toolhub({"sources": sources, "tenants": {"bench": tenant}})


def on_wire(wire: Wire) -> Interface:
    def call(tool: str, arguments: dict) -> bytes:
        wire[0](encoded("tools/call", {"name": tool, "arguments": arguments}, id=1))
        return wire[1]()

    return call


def interfaces(toolhub: Toolhub, port: int, stack: contextlib.ExitStack) -> dict[str, Interface]:
    target = Target(port, "/t/bench/mcp", toolhub.run("key", "create", "bench"))
    provisioning = {"Authorization": f"Bearer {toolhub.run('key', 'create', '--admin')}"}
    session, tenant = toolhub.run("shell", "-v0", "-c", SESSION).split()
    environment, csrf = toolhub.environment | {"TOOLHUB_KEY": target.token}, "c" * 32

    def post(path: str, headers: dict[str, str], body: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", path, body.encode(), {"Content-Type": "application/json"} | headers)
            return connection.getresponse().read()

    def admin(tool: str, arguments: dict) -> bytes:
        form = {"Content-Type": "application/x-www-form-urlencoded", "X-CSRFToken": csrf}
        body = urlencode({f"arguments.{name}": value for name, value in arguments.items()})
        path = f"/admin/toolhub/tenant/{tenant}/try/?tool={tool}"
        return post(path, form | {"Cookie": f"{session}; csrftoken={csrf}"}, body).partition(b">OK<")[2]

    def command(tool: str, arguments: dict) -> bytes:
        words = [TOOLHUB, "call", "--url", target.url, tool, "-"]
        return subprocess.check_output(words, env=environment, input=json.dumps(arguments).encode())

    bridge = on_stdio("stdio --url", [TOOLHUB, "stdio", "--url", target.url], environment)
    return {
        "HTTP": lambda tool, given: post(
            target.path, *request(target, "tools/call", {"name": tool, "arguments": given}, LEGACY)
        ),
        "SSE": on_wire(stack.enter_context(on_sse(port, "/t/bench/sse", target.token))),
        "stdio": on_wire(stack.enter_context(bridge)),
        "REST": lambda tool, given: post(
            "/api/v1/tenants/bench/try/", provisioning, json.dumps({"tool": tool, "arguments": given})
        ),
        "admin": admin,
        "command": command,
    }


def median(interface: Interface, tool: str, arguments: dict, expect: str, runs: int) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        answer = interface(tool, arguments)
        times.append((time.perf_counter() - began) * 1000)
        if expect.encode() not in answer or b'rror":true' in answer:
            raise RuntimeError(f"A wrong reply from {tool}: {answer[:500]!r}")
    return statistics.median(times)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    texts = {f"/{size}": reply("\n".join(lines(size)).encode()) for size in SIZES}
    with contextlib.ExitStack() as stack:
        service = stack.enter_context(WebService(lambda asked: texts[asked.target]))
        toolhub = installation(Path(stack.enter_context(tempfile.TemporaryDirectory())), service.url)
        server = stack.enter_context(toolhub.serving())
        ways = interfaces(toolhub, server.port, stack)
        print(f"{'':16}" + "".join(f"{name:>9}" for name in ways))
        for name in calls(SIZES[0]):
            for size in SIZES:
                figures = [
                    median(interface, *calls(size)[name], 1 if way == "command" else RUNS)
                    for way, interface in ways.items()
                ]
                print(f"{name:10}{size:6}" + "".join(f"{each:9.2f}" for each in figures), flush=True)
        print(f"Toolhub's peak resident size: {server.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
