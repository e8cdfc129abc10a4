"""Indexed searches of a tree through the MCP endpoint, beside `rg` and Toolhub's own scan, each on all cores.

Each query is timed the first time that it is asked, straight after `rg` has read the whole tree, as is its scan.
It is compared with the better of two runs of `rg`, of which one has no watcher beside it.
"""

import argparse
import contextlib
import fcntl
import http.client
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.index_queries import EVERYWHERE, QUERIES
from bench.load import LEGACY, Target, request
from bench.servers import HIGH_LIMIT, TOOLHUB, Toolhub

MAX_HITS = 1000


@dataclass
class Timing:
    hits: int
    indexed: float
    rg_watched: float
    rg: float = 0
    scan: float = float("nan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="Debian's source of Linux 6.1, GCC 12 or LLVM 16, unpacked.")
    parser.add_argument("--queries", choices=QUERIES, default="linux")
    parser.add_argument("--home", type=Path, help="A folder to keep the index in between runs.")
    parser.add_argument("--only", choices=["build", "search"], help="Searching alone needs an earlier build's --home.")
    parser.add_argument("--no-scans", action="store_true", help="Leave out the slow searches without the index.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        home, tree = options.home or Path(temporary), options.tree.resolve()
        tenant = {"tools": ["files/*"], "rate_limit": HIGH_LIMIT, "roots": {"tree": {"path": str(tree)}}}
        toolhub = Toolhub({"tenants": {"bench": tenant}}, TOOLHUB_HOME=str(home))
        if options.only != "search":
            shutil.rmtree(home / "cache", ignore_errors=True)
            _build(toolhub)
        if options.only != "build":
            _compare(toolhub, home, tree, QUERIES[options.queries] + EVERYWHERE, not options.no_scans)


def _build(toolhub: Toolhub) -> None:
    for label in ("Build", "Update with nothing changed"):
        began = time.monotonic()
        child = os.posix_spawn(TOOLHUB, [TOOLHUB, "index", "bench"], toolhub.environment)
        _, status, usage = os.wait4(child, 0)
        if status:
            raise RuntimeError("The build failed")
        print(f"{label}: {time.monotonic() - began:.1f} s, at most {usage.ru_maxrss * 1024 / 1e6:.0f} MB of memory")


def _compare(toolhub: Toolhub, home: Path, tree: Path, queries: list[tuple[str, str, str]], scans: bool) -> None:
    token = toolhub.run("key", "create", "bench")
    [index] = home.glob("cache/indexes/*/*/*")
    timings, answers, began = {}, {}, time.time()
    with toolhub.serving(",".join(map(str, os.sched_getaffinity(0)))) as server:
        host = _Host(Target(server.port, "/t/bench/mcp", token))
        while not any(each.is_socket() and each.stat().st_mtime > began for each in index.iterdir()):
            time.sleep(0.1)
        host.search("", "warming_up_the_server")
        for query in queries:
            if query[0] == "scanned":
                # The text of documents is kept, so the scan, which comes later, has it already.
                host.search("", "\x01")
            theirs, lines = _rg(tree, *query[1:])
            ours, answers[query] = host.search(*query[1:])
            timings[query] = Timing(lines.count("\n"), ours, theirs)
            found = _places(answers[query])
            if cut := "[Cut after" in answers[query]:
                lines = _rg(tree, *query[1:], *{path for path, _ in found})[1]
            if not (found == (places := _places(lines)) or (cut and found <= places)):
                print(f"Not rg's lines for {query}: {sorted(found - places)[:3]}, {sorted(places - found)[:3]}")
        listed = host.call("list_files", glob="**/*crypt*.h", max_results=1000)
        watcher = max(map(_peak_megabytes, _children(server.process.pid)))
        print(f"Memory at most: server {server.peak_megabytes():.0f} MB, watcher {watcher:.0f} MB")
        print(f"A listing by glob: {listed[0]:.0f} ms")
        with _without_index(index):
            for query, timing in timings.items():
                timing.rg = min(timing.rg_watched, _rg(tree, *query[1:])[0])
                if scans:
                    timing.scan, answer = host.search(*query[1:])
                    if answer != answers[query]:
                        raise RuntimeError(f"The index changed the answer to {query}")
            walked = host.call("list_files", glob="**/*crypt*.h", max_results=1000)
        if listed[1] != walked[1]:
            raise RuntimeError("The index changed a listing")
        print(f"The listing without the index: {walked[0]:.0f} ms")
        _report(timings)


def _report(timings: dict[tuple[str, str, str], Timing]) -> None:
    slowed = statistics.median(each.rg_watched / each.rg for each in timings.values())
    print(f"Beside the watcher, rg took {slowed:.2f}x as long")
    print(f"{'':56}{'lines':>9}{'indexed':>9}{'scan':>8}{'rg':>8}  (ms)")
    for (kind, flags, keyword), each in timings.items():
        figures = f"{each.hits:9}{each.indexed:9.1f}{each.scan:8.0f}{each.rg:8.0f}{each.rg / each.indexed:8.1f}x"
        print(f"{kind:11}{flags:3}{keyword!r:42}{figures}")
    for kinds in (("rare", "absent"), ("rare",), ("absent",), ("common",), ("two bytes",), ("scanned",)):
        gains = [each.rg / each.indexed for query, each in timings.items() if query[0] in kinds]
        print(f"{' and '.join(kinds)}: {statistics.geometric_mean(gains):.1f}x rg over {len(gains)} queries")
    print("Slower than the scan:", [keyword for (_, _, keyword), each in timings.items() if each.indexed > each.scan])


class _Host:
    def __init__(self, target: Target) -> None:
        self._target = target

    def search(self, flags: str, keyword: str) -> tuple[float, str]:
        options = {"case_sensitive": "i" not in flags, "regex": "r" in flags, "max_hits": MAX_HITS}
        return self.call("search_in_files", keyword=keyword, **options)

    def call(self, tool: str, **arguments: object) -> tuple[float, str]:
        headers, body = request(self._target, "tools/call", {"name": tool, "arguments": arguments}, LEGACY)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._target.port)) as connection:
            began = time.perf_counter()
            connection.request("POST", self._target.path, body.encode(), headers)
            reply = connection.getresponse().read()
            spent = (time.perf_counter() - began) * 1000
        result = json.loads(reply.strip().rpartition(b"\n")[2].removeprefix(b"data:"))["result"]
        if result["isError"]:
            raise RuntimeError(result)
        return spent, result["content"][0]["text"]


@contextlib.contextmanager
def _without_index(index: Path):
    """The lock holds back the build that the first search asks for."""
    with open(index / "build.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (index / "current").rename(index / "aside")
        try:
            time.sleep(2)
            yield
        finally:
            (index / "aside").rename(index / "current")


def _rg(tree: Path, flags: str, keyword: str, *paths: str) -> tuple[float, str]:
    command = ["rg", "-nH", "--hidden", *["-i"] * ("i" in flags), *["-F"] * ("r" not in flags), "-e", keyword]
    began = time.perf_counter()
    found = subprocess.run([*command, *paths], cwd=tree, stdin=subprocess.DEVNULL, capture_output=True)
    return (time.perf_counter() - began) * 1000, found.stdout.decode(errors="replace")


def _places(answer: str) -> set[tuple[str, ...]]:
    return set(re.findall(r"(?m)^([^:\[\n]+):(\d+):", answer))


def _children(pid: int) -> list[str]:
    return [child for each in Path(f"/proc/{pid}/task").glob("*/children") for child in each.read_text().split()]


def _peak_megabytes(pid: str) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


if __name__ == "__main__":
    main()
