"""The file tools beside the official filesystem server (npm), both over stdio, taking turns on one core."""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.servers import SERVER_CORE, TOOLHUB

LINE = "2027-01-02 10:00:00 INFO request handled in 12 ms by worker seven of the pool, status ok\n"
LOG_LINES = 1_000_000_000 // len(LINE)
#: A tool, its arguments, and text that the reply must hold.
Call = tuple[str, dict, str]


class Stdio:
    def __init__(self, command: list[str], environment: dict | None = None) -> None:
        self.process = subprocess.Popen(
            ["taskset", "-c", str(SERVER_CORE), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
        )
        client = {"name": "bench", "version": "1"}
        self.send("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}, id=0)
        self.process.stdout.readline()
        self.send("notifications/initialized", {})

    def send(self, method: str, params: dict, **more: int) -> None:
        self.process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode() + b"\n"
        )
        self.process.stdin.flush()

    def timed(self, tool: str, arguments: dict, expected: str) -> float:
        """Milliseconds until the reply has arrived, which is then checked."""
        began = time.perf_counter()
        self.send("tools/call", {"name": tool, "arguments": arguments}, id=1)
        line = self.process.stdout.readline()
        elapsed = (time.perf_counter() - began) * 1000
        result = json.loads(line).get("result", {})
        self.content = result.get("content")
        if result.get("isError") or not self.content or expected not in str(self.content):
            raise RuntimeError(f"{tool} answered {line[:300]!r}")
        return elapsed

    def peak_megabytes(self) -> float:
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024 / 1e6

    def close(self) -> None:
        self.process.stdin.close()
        self.process.wait()


def prepare(folder: Path, scale: int) -> None:
    if (folder / "big.log").exists():
        return
    for number in range(20_000 * scale):
        for path in (f"flat/file-{number:05}.txt", f"tree/d{number // 100:03}/file-{number:05}.py"):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).touch()
    (folder / "small").mkdir()
    for number in range(20):
        (folder / f"small/{number}.txt").write_text(LINE * 40)
    (folder / "small/image.png").write_bytes(os.urandom(200_000))
    with (folder / "big.log").open("w") as log:
        log.writelines(LINE for _ in range(LOG_LINES))


def operations(folder: Path, side: str) -> dict[str, tuple[int, Callable[[int], tuple[Call, Call]]]]:
    """How often each runs, and for a round's number Toolhub's call and the official server's."""

    def same(ours: str, theirs: str, arguments: dict, expected: str, **only_ours: object) -> tuple[Call, Call]:
        return (ours, arguments | only_ours, expected), (theirs, arguments, expected)

    def edit(name: str, lines: int) -> Callable[[int], tuple[Call, Call]]:
        path = f"{side}/{name}"
        (folder / path).write_text(LINE * lines + "mark-0-\n" + LINE * lines)
        return lambda n: (
            ("edit_file", {"path": path, "edits": [{"old_text": f"mark-{n}-", "new_text": f"mark-{n + 1}-"}]}, "+mark"),
            ("edit_file", {"path": path, "edits": [{"oldText": f"mark-{n}-", "newText": f"mark-{n + 1}-"}]}, "+mark"),
        )

    def write(name: str, lines: int) -> tuple[Call, Call]:
        return same("write_file", "write_file", {"path": f"{side}/{name}", "content": LINE * lines}, name)

    def moved(n: int) -> dict:
        return {"source": f"{side}/new{n}", "destination": f"{side}/moved{n}"}

    def tail(_: int) -> tuple[Call, Call]:
        # A live log changes between calls, so nothing remembered of it helps.
        (folder / "big.log").touch()
        return same("read_file", "read_text_file", {"path": "big.log", "tail": 50}, "worker")

    several, last = {"paths": [f"small/{number}.txt" for number in range(10)]}, "file-19999"
    return {
        "read 4 KB": (300, lambda n: same("read_file", "read_text_file", {"path": "small/1.txt"}, "worker")),
        "read 10 files": (100, lambda n: same("read_files", "read_multiple_files", several, "worker")),
        "read a 200 KB image": (50, lambda n: same("read_file", "read_media_file", {"path": "small/image.png"}, "png")),
        "head of 1 GB": (
            100,
            lambda n: (
                ("read_file", {"path": "big.log", "end_line": 50}, "worker"),
                ("read_text_file", {"path": "big.log", "head": 50}, "worker"),
            ),
        ),
        "tail of 1 GB": (5, tail),
        "file information": (300, lambda n: same("get_file_info", "get_file_info", {"path": "small/1.txt"}, "size")),
        "list 21 files": (300, lambda n: same("list_files", "list_directory", {"path": "small"}, "19.txt")),
        "list 20,000, flat": (
            9,
            lambda n: same("list_files", "list_directory", {"path": "flat"}, last, max_results=50_000),
        ),
        "list 20,000, tree": (
            9,
            lambda n: same("list_files", "directory_tree", {"path": "tree"}, last, max_results=50_000),
        ),
        "glob among 20,000": (
            3,
            lambda n: (
                ("list_files", {"path": "tree", "glob": "*9999.py"}, last),
                ("search_files", {"path": "tree", "pattern": "**/*9999.py"}, last),
            ),
        ),
        "write a new 4 KB": (100, lambda n: write(f"new{n}", 40)),
        "replace 4 KB": (100, lambda n: write("replaced", 40)),
        "replace 1 MB": (10, lambda n: write("large", 11_000)),
        "edit 4 KB": (100, edit("small", 20)),
        "edit 10 MB": (3, edit("long", 55_000)),
        "make a folder": (100, lambda n: same("make_folder", "create_directory", {"path": f"{side}/d{n}"}, f"d{n}")),
        "move": (100, lambda n: same("move_file", "move_file", moved(n), "moved")),
    }


def time_large(ours: Stdio, folder: Path, side: str) -> None:
    """One call of each, in an order that leaves 80,000 versions behind the last two."""
    (folder / side / "long").write_text(LINE * 550_000 + "mark\n" + LINE * 550_000)
    (folder / side / "many").mkdir()
    for number in range(800):
        (folder / side / f"many/{number}").mkdir()
        for inner in range(100):
            (folder / side / f"many/{number}/{inner}").write_text(LINE)
    long, many, copy, moved = (f"{side}/{name}" for name in ("long", "many", "copy", "moved"))
    calls: dict[str, Call] = {
        "first 200 of 200,000, flat": ("list_files", {"path": "flat"}, "Cut"),
        "first 50,000 of 200,000, tree": ("list_files", {"path": "tree", "max_results": 50_000}, "Cut"),
        "glob among 200,000": ("list_files", {"path": "tree", "glob": "*199999.py"}, "199999"),
        "edit 100 MB": ("edit_file", {"path": long, "edits": [{"old_text": "mark", "new_text": "é"}]}, "+é"),
        "append to 100 MB": ("write_file", {"path": long, "content": LINE, "append": True}, "Added"),
        "copy 100 MB": ("copy_file", {"source": long, "destination": f"{long}2"}, "Copied"),
        "replace 100 MB": ("write_file", {"path": long, "content": LINE}, "Replaced"),
        "copy 80,000 files": ("copy_file", {"source": many, "destination": copy}, "80,800"),
        "move them": ("move_file", {"source": copy, "destination": moved}, "Moved"),
        "delete them": ("delete_file", {"path": moved, "recursive": True}, "80,800"),
        "replace 4 KB": ("write_file", {"path": long, "content": LINE * 40}, "Replaced"),
        "delete it": ("delete_file", {"path": long}, "Deleted"),
    }
    for name, call in calls.items():
        print(f"{name:30} {ours.timed(*call):8.1f} ms, peak memory {ours.peak_megabytes():4.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where the inputs are made, once: 1 GB and 40,000 files.")
    parser.add_argument("--official", default="mcp-server-filesystem", help="The official server's program.")
    parser.add_argument("--prepare", action="store_true", help="Only make the inputs.")
    parser.add_argument("--large", action="store_true", help="Toolhub alone, on ten times the files. Use a new folder.")
    options = parser.parse_args()
    folder = options.folder.resolve()
    prepare(folder, 10 if options.large else 1)
    if options.prepare:
        return None
    scratch = tempfile.TemporaryDirectory
    with scratch() as home, scratch(dir=folder) as one, scratch(dir=folder) as two:
        ours = Stdio([TOOLHUB, "stdio", "--root", str(folder), "--writable"], os.environ | {"TOOLHUB_HOME": home})
        if options.large:
            with contextlib.closing(ours):
                return time_large(ours, folder, Path(one).name)
        theirs = Stdio([options.official, str(folder)])
        try:
            ours.timed("read_file", {"path": "small/1.txt"}, "worker")
            before = ours.peak_megabytes()
            middle = ours.timed("read_file", {"path": "big.log", "start_line": LOG_LINES // 2}, f"{LOG_LINES // 2}: ")
            end = ours.timed("read_file", {"path": "big.log", "tail": 50}, f"{LOG_LINES}: ")
            grown = ours.peak_megabytes() - before
            print(
                f"First read of a 1 GB log: middle {middle:.0f} ms, then end {end:.1f} ms, {grown:.1f} MB more memory"
            )
            sides = [operations(folder, Path(side).name) for side in (one, two)]
            for name, (rounds, _) in sides[0].items():
                times = [
                    (ours.timed(*sides[0][name][1](n)[0]), theirs.timed(*sides[1][name][1](n)[1]))
                    for n in range(rounds)
                ]
                mine, other = map(statistics.median, zip(*times, strict=True))
                first = f"first call {times[0][0]:.1f} and {times[0][1]:.1f} ms"
                print(f"{name:22} Toolhub {mine:7.2f} ms, official {other:7.2f} ms: {other / mine:4.1f}x ({first})")
        finally:
            ours.close()
            theirs.close()


if __name__ == "__main__":
    main()
