"""The table of `bench.stalls`: what one tenant does, and what it has been given to do it with."""

import contextlib
import itertools
import json
import os
import sqlite3
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.stall_loads import (
    Load,
    abandon,
    call,
    cancel,
    over_sse,
    raw,
    rpc,
    send,
    strangers,
    streams,
    together,
    unfinished,
)

PEER = Path(__file__).with_name("peers") / "flooding_server.py"
#: In a source's settings, this stands for the URL at which that peer is served.
PEER_URL = "http://peer.invalid"
#: And this stands for the tenant's root.
ROOT = "/root.invalid"
#: The memory of a case in which a compute process may use up its budget of 512 MiB.
CHILD_MB = 600


@dataclass(frozen=True)
class Case:
    """The tenant has the basic tools, the file tools on one root, and all the tools of `source`."""

    load: Load
    source: dict | None = None
    #: Fills a root that cases share, and must not change. Without it, the root is a managed one of 1 MB.
    files: Callable[[Path], object] | None = None
    #: How far the memory of the server and its children may grow.
    memory_mb: int = 250
    #: How far the installation's folder may grow, apart from the call log. None is no limit.
    disk_mb: int | None = None


def image(root: Path) -> None:
    (root / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + os.urandom(7_000_000))


def pdfs(root: Path) -> None:
    for number in range(400):
        text = f"BT /F 12 Tf 72 720 Td (Report {number}) Tj ET"
        font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
        objects = [
            "<</Type/Catalog/Pages 2 0 R>>",
            "<</Type/Pages/Count 1/Kids[3 0 R]>>",
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources{font}/Contents 4 0 R>>",
            f"<</Length {len(text)}>>\nstream\n{text}\nendstream",
        ]
        body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
        for index, each in enumerate(objects, 1):
            table += f"{len(body):010} 00000 n \n"
            body += f"{index} 0 obj\n{each}\nendobj\n"
        trailer = f"trailer<</Size 5/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
        (root / f"{number}.pdf").write_text(body + table + trailer)


def texts(root: Path) -> None:
    for number in range(200):
        (root / f"{number}.txt").write_text("a needle in a line of an ordinary length, more or less\n" * 200)


def bulk(root: Path) -> None:
    (root / "flat").mkdir()
    for number in range(50_000):
        (root / f"flat/{number}.txt").touch()
    (root / "long.txt").write_text("a short line\n" * 2_000_000)
    (root / "gbk.txt").write_text("这是一行普通的中文文字。\n" * 30_000, encoding="gbk")
    (root / "edit.txt").write_text("a b c\nd\ne\n" * 90_000)
    pdfs(root)


def ignore_files(root: Path) -> None:
    for number in range(40):
        (root / f"{number}/.git").mkdir(parents=True)
        (root / f"{number}/.gitignore").write_text("".join(f"{number}{'*?' * 20}{n}\n" for n in range(2100)))


def database(root: Path) -> None:
    with contextlib.closing(sqlite3.connect(root / "a.db")) as connection:
        connection.execute("CREATE TABLE t (a)")


def web(**tool: object) -> dict:
    return {
        "kind": "http",
        "base_url": PEER_URL,
        "allow_private_network": True,
        "tools": {"act": {"path": "/", **tool}},
    }


def taking(definitions: dict) -> dict:
    """A web source whose tool takes `e`, as these define it."""
    schema = {"type": "object", "properties": {"e": {"$ref": "#/$defs/e"}}, "$defs": definitions}
    return web(method="POST", input_schema=schema)


def notice(method: str, **params: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).replace('"TOKEN"', "TOKEN")


def _ref(name: object) -> dict:
    return {"$ref": f"#/$defs/{name}"}


def _operator(name: str) -> dict:
    return {"type": "object", "properties": {"arg": _ref("e"), "op": {"const": name}}, "required": ["op", "arg"]}


UNION = {"e": {"oneOf": [*map(_operator, ["not", "abs", "neg", "upper", "lower", "trim"]), {"const": "x"}]}}
NESTED = json.loads('{"op": "not", "arg": ' * 6 + "1" + "}" * 6)
CHAIN = {"e": _ref(0), "24": {"const": "x"}} | {str(n): {"anyOf": [_ref(n + 1)] * 2} for n in range(24)}
UNIQUE = {"e": {"type": "array", "uniqueItems": True}}
LOOK_AHEAD = {"e": {"type": "string", "pattern": r"(?=.*\d)\w"}}
DOUBLING = "length(" + "to_string([" * 25 + "@" + "])" * 25 + ")"
MANY_TOOLS = {
    "kind": "openapi",
    "document": f"{PEER_URL}/openapi.json",
    "base_url": PEER_URL,
    "allow_private_network": True,
}
HOSTED = {"kind": "mcp", "command": sys.executable, "args": [str(PEER)], "mounts": [str(PEER.parent)]}
REMOTE = {"kind": "mcp", "url": f"{PEER_URL}/mcp", "allow_private_network": True}
SQL = {"kind": "sql", "path": f"{ROOT}/a.db", "free_query": True}
COSTLY = call("calculate", expression="+".join(["7^.3"] * 200))
SLOW_SEARCH = call("search_in_files", path="long.txt", regex=True, keyword=r"(\w+\s*){1,20}z")
LIST = call("list_files", path="flat", max_results=50_000)
DECODE = call("read_files", paths=["gbk.txt"] * 50)
DIFF = call("edit_file", path="edit.txt", dry_run=True, edits=[{"old_text": "b", "new_text": "x", "replace_all": True}])
STEPS = """import asyncio
await asyncio.gather(*[call("calculate", expression="+".join(["7^.3"] * 3)) for _ in range(200)])
return 1"""
READ_IMAGE = call("read_file", path="a.png")
ANSWERED, FAILED, EITHER = '"isError":false', '"isError":true', '"isError":'
FLOODS = {
    "junk": "{ junk",
    "notices": notice("notifications/tools/list_changed"),
    "progress": notice("notifications/progress", progressToken="TOKEN", progress=1),
    "logs": notice("notifications/message", level="error", data="x" * 200),
    "requests": json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}),
}
_numbers = itertools.count()


def next_pdf() -> dict:
    return call("read_file", path=f"{next(_numbers) % 400}.pdf")


def next_checkout() -> dict:
    return call("list_files", path=str(next(_numbers) % 40))


def overwrite() -> dict:
    return call("write_file", path="a.txt", content=os.urandom(250_000).hex())


def copy_folders() -> list:
    name = f"tree/{next(_numbers)}"
    return [
        call("make_folder", path=name),
        call("copy_file", source="tree", destination="copy"),
        call("move_file", source="copy", destination=f"{name}/copy"),
    ]


CASES = {
    "schema-union": Case(send(call("act", e=NESTED), FAILED), taking(UNION), memory_mb=CHILD_MB),
    "schema-chain": Case(send(call("act", e=1), FAILED), taking(CHAIN)),
    "schema-unique": Case(send(call("act", e=[{"a": n} for n in range(50_000)]), EITHER), taking(UNIQUE)),
    "schema-look-ahead": Case(send(call("act", e="a" * 1_000_000), FAILED), taking(LOOK_AHEAD)),
    "select-large": Case(send(call("act"), EITHER), web(path="/items", select="items[].{a: id}"), memory_mb=CHILD_MB),
    "select": Case(send(call("act"), EITHER), web(select=DOUBLING), memory_mb=CHILD_MB),
    "costly-batch": Case(send([COSTLY] * 100, EITHER)),
    "costly-connections": Case(send(COSTLY, EITHER, connections=100)),
    "costly-pipelined": Case(send(COSTLY, EITHER, pipelined=100)),
    "costly-sse": Case(over_sse(COSTLY, EITHER, count=100)),
    "cheap-connections": Case(send(call("ping"), "pong", connections=500)),
    "names-misspelt": Case(send([call("get_repotr_77")] * 100, "Unknown tool"), MANY_TOOLS),
    "names-listed": Case(send(rpc("tools/list"), "get_report", connections=20), MANY_TOOLS),
    "pdfs-read": Case(send(next_pdf, "Report", connections=80), files=pdfs, memory_mb=500),
    "pdfs-cancelled": Case(cancel(next_pdf, connections=80), files=pdfs, memory_mb=500),
    "files-listed": Case(send(LIST, ANSWERED, connections=16), files=bulk),
    "files-searched": Case(send(SLOW_SEARCH, EITHER, connections=4), files=bulk),
    "files-decoded": Case(send(DECODE, ANSWERED, connections=16), files=bulk),
    "files-mixed": Case(
        together(
            *(send(each, ANSWERED, connections=8) for each in (LIST, DECODE, DIFF, next_pdf)),
            *(
                send(each, EITHER, connections=8)
                for each in (SLOW_SEARCH, call("search_in_files", path="flat", keyword="z"))
            ),
        ),
        files=bulk,
        memory_mb=500,
    ),
    "files-ignored": Case(send(next_checkout, ANSWERED, connections=2), files=ignore_files),
    "sql-parsed": Case(
        send(call("run_query", sql="select " + "1," * 990 + "1"), ANSWERED, connections=80), SQL, database
    ),
    "script-result": Case(send(call("run_script", code="return list(range(400_000))"), FAILED)),
    "script-steps": Case(send(call("run_script", code=STEPS), ANSWERED, connections=4)),
    "web-gzip": Case(send(call("act"), FAILED, connections=50), web(path="/gzip")),
    "replies-unread": Case(abandon(READ_IMAGE, connections=50), files=image),
    "replies-unread-batches": Case(abandon([READ_IMAGE] * 50, connections=10), files=image),
    "replies-unread-sse": Case(over_sse(READ_IMAGE, "", count=50), files=image),
    "replies-read": Case(send(READ_IMAGE, "image/png", connections=20), files=image),
    **{f"hosted-{name}": Case(send(call("flood", text=text), "flooded"), HOSTED) for name, text in FLOODS.items()},
    "hosted-stderr": Case(send(call("flood", text="password=1", stderr=True), "flooded"), HOSTED),
    "hosted-long-text": Case(send(call("large", item="x", count=60_000_000), EITHER), HOSTED, memory_mb=700),
    "hosted-many-values": Case(send(call("large", item=[], count=10_000_000), "isError|error"), HOSTED, memory_mb=700),
    "hosted-table": Case(send(call("large", item={"a": 1, "b": "c"}, count=150_000), ANSWERED), HOSTED),
    **{f"remote-{name}": Case(send(call("flood", text=text), EITHER), REMOTE) for name, text in FLOODS.items()},
    "request-long-text": Case(send(call("ping", text="x" * 16_000_000), EITHER, connections=8)),
    "request-escapes": Case(send(call("ping", text='",\n' * 3_000_000), EITHER, connections=8)),
    "request-most-values": Case(send(call("ping", values=[[1]] * 120_000), EITHER, connections=8)),
    "request-most-keys": Case(send(call("ping", **dict.fromkeys(map(str, range(290_000)), 1)), EITHER)),
    "request-too-many-values": Case(send(call("ping", values=[{}] * 1_000_000), "values", connections=8)),
    "request-unfinished": Case(unfinished(16_000_000, connections=50)),
    "streams": Case(streams(5000, uri="toolhub://files/r/0.txt"), files=texts),
    "strangers-no-key": Case(strangers(connections=200)),
    "strangers-wrong-keys": Case(strangers(connections=200, well_formed=True)),
    "strangers-login-page": Case(send(None, "200 OK", connections=100, path="/admin/login/")),
    "strangers-unfinished": Case(unfinished(1_000_000, connections=500, path="/admin/login/")),
    "strangers-pipelined": Case(raw(b"", b"GET /t/a/mcp HTTP/1.1\r\n\r\n")),
    "strangers-tiny-chunks": Case(raw(b"POST /t/a/mcp HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", b"1\r\nx\r\n")),
    "storage-versions": Case(send(overwrite, ANSWERED), disk_mb=8),
    "storage-folders": Case(send(copy_folders, EITHER), disk_mb=8),
    "storage-searches": Case(
        send(call("search_in_files", keyword="needle", max_hits=1000), "needle", connections=8), files=texts, disk_mb=20
    ),
}

#: The name `core` stands for these, which cover each way of stalling a server that was found in a release.
CORE = [
    "schema-union",
    "schema-chain",
    "select",
    "costly-batch",
    "names-misspelt",
    "pdfs-*",
    "replies-unread",
    "replies-unread-sse",
    "hosted-junk",
    "hosted-logs",
    "hosted-stderr",
    "storage-*",
]
