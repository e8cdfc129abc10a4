"""Checks that one tenant cannot stall another: times one tenant's calls, alone and beside each load in a table.

A case misses when the slowest call takes over 50 ms more than it does alone, or when memory or storage grows past
the case's limit. The cases are in `bench.stall_cases`. Run it on a quiet machine, since any other work shows in it.
"""

import argparse
import asyncio
import contextlib
import ctypes
import fnmatch
import http.client
import json
import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.load import LEGACY, Target, request
from bench.servers import HIGH_LIMIT, Server, Toolhub, serving
from bench.stall_cases import CASES, CORE, PEER, PEER_URL, ROOT, Case
from bench.stall_loads import Client

ALLOWED_MS = 50
#: The other tenant's calls, each with its arguments and a text that the reply must hold.
PROBES = {"ping": ({}, b"pong"), "read_file": ({"path": "note.txt"}, b"A short note")}
ALL_CORES = ",".join(map(str, os.sched_getaffinity(0)))
#: A load that has not ended this long after its time is stopped, and its case misses.
OVERTIME_SECONDS = 60


@dataclass
class Measures:
    milliseconds: dict[str, list[float]] = field(default_factory=lambda: {tool: [] for tool in PROBES})
    peak_mb: float = 0


def measure(server: Server, target: Target, going_on: Callable[[], bool], clock: Callable[[], float]) -> Measures:
    """Make each of the other tenant's calls in turn, on a new connection, and look at memory between them."""
    measures = Measures()
    while going_on():
        for tool, (arguments, expected) in PROBES.items():
            headers, body = request(target, "tools/call", {"name": tool, "arguments": arguments}, LEGACY)
            began = clock()
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", target.port, timeout=60)) as connection:
                connection.request("POST", target.path, body.encode(), headers)
                reply = connection.getresponse().read()
            measures.milliseconds[tool].append((clock() - began) * 1000)
            if expected not in reply:
                raise RuntimeError(f"The other tenant's {tool} was answered {reply[:300]!r}")
            time.sleep(0.005)
        measures.peak_mb = max(measures.peak_mb, resident_megabytes(server.process.pid), server.peak_megabytes())
    return measures


def resident_megabytes(pid: int) -> float:
    """The resident memory of a process and all its descendants."""
    total = 0.0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                total += sum(resident_megabytes(int(each)) for each in (thread / "children").read_text().split())
    return total


def stored_megabytes(toolhub: Toolhub) -> float:
    """The installation's files and folders, and the results of jobs. The call log is bounded by age, and left out."""
    paths = [each for each in toolhub.home.rglob("*") if not (each.parent == toolhub.home and ".sqlite" in each.name)]
    results = "print(sum(len(str(each)) for each in Job.objects.values_list('result', flat=True)))"
    return (sum(each.lstat().st_blocks * 512 for each in paths) + int(toolhub.run("shell", "-v0", "-c", results))) / 1e6


class Stage:
    """One installation and its roots, put back to a known state for each case."""

    def __init__(self, folder: Path, peer_port: int) -> None:
        self._folder, self._peer_port = folder, peer_port
        (folder / "other").mkdir()
        (folder / "other/note.txt").write_text("A short note\n" * 40)
        self.toolhub = Toolhub({"tenants": {"busy": {}, "other": {}}})
        self.tokens = {name: self.toolhub.run("key", "create", name) for name in ("busy", "other")}
        #: Copies of the home folder, by the manifest that was applied to it. Applying takes longer than most loads.
        self._copies = {"": shutil.copytree(self.toolhub.home, folder / "blank")}

    def prepare(self, case: Case) -> None:
        """Raises CalledProcessError when the case's configuration is refused."""
        shutil.rmtree(self.toolhub.home)
        if case.files and not (root := self._folder / case.files.__name__).exists():
            root.mkdir()
            case.files(root)
        manifest = manifest_of(case, self._folder, self._peer_port)
        shutil.copytree(self._copies.get(key := json.dumps(manifest), self._copies[""]), self.toolhub.home)
        if key not in self._copies:
            self.toolhub.apply(manifest)
            self._copies[key] = shutil.copytree(self.toolhub.home, self._folder / f"home-{len(self._copies)}")


def manifest_of(case: Case, folder: Path, peer_port: int) -> dict:
    path = str(folder / case.files.__name__) if case.files else ""
    busy = {"writable": True} | ({"path": path} if path else {"quota_bytes": 1_000_000})
    roots = {"busy": busy, "other": {"path": str(folder / "other")}}
    tenants = {
        name: {"tools": ["basics/*", "files/*", "scripts/*"], "roots": {"r": root}, "rate_limit": HIGH_LIMIT}
        for name, root in roots.items()
    }
    if not case.source:
        return {"tenants": tenants}
    tenants["busy"]["tools"].append("own/*")
    source = json.loads(json.dumps(case.source).replace(PEER_URL, f"http://127.0.0.1:{peer_port}").replace(ROOT, path))
    return {"sources": {"own": source}, "tenants": tenants}


def for_seconds(seconds: float) -> Callable[[], bool]:
    ends = time.monotonic() + seconds
    return lambda: time.monotonic() < ends


@contextlib.contextmanager
def loading(case: Case, client: Client) -> Iterator[multiprocessing.Process]:
    """Run the load in a process of its own, so that it cannot hold up the measuring."""
    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(case.load(client)))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def processor_clock(pid: int) -> Callable[[], float]:
    """The processor time that a process has used, in all its threads."""
    clock_id = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock_id))
    return lambda: time.clock_gettime(clock_id.value)


def run(case: Case, stage: Stage, seconds: float, *, processor_time: bool) -> tuple[str, list[str]]:
    """The case's figures, and the ways in which it missed."""
    try:
        stage.prepare(case)
    except subprocess.CalledProcessError:
        return "refused when saved", ["set-up"]
    with stage.toolhub.serving(ALL_CORES) as server:
        target = Target(server.port, "/t/other/mcp", stage.tokens["other"])
        clock = processor_clock(server.process.pid) if processor_time else time.perf_counter
        measure(server, target, for_seconds(0.2), clock)
        alone, in_time = measure(server, target, for_seconds(0.4), clock), for_seconds(seconds + OVERTIME_SECONDS)
        with loading(case, Client(server.port, "busy", stage.tokens["busy"], seconds)) as load:
            beside = measure(server, target, lambda: load.is_alive() and in_time(), clock)
            misses = [] if load.exitcode == 0 else ["the load failed"]
    figures = []
    for tool, times in beside.milliseconds.items():
        worst, worst_alone = max(times, default=0), max(alone.milliseconds[tool])
        figures.append(f"{tool} {worst_alone:3.0f} -> {worst:4.0f} ms (median {statistics.median(times or [0]):4.1f})")
        misses += [tool] * (worst > worst_alone + ALLOWED_MS)
    figures.append(f"{alone.peak_mb:3.0f} -> {beside.peak_mb:3.0f} MB")
    misses += ["memory"] * (beside.peak_mb > alone.peak_mb + case.memory_mb)
    if case.disk_mb is not None:
        figures.append(f"{(stored := stored_megabytes(stage.toolhub)):.1f} MB stored")
        misses += ["storage"] * (stored > case.disk_mb)
    return "   ".join(figures), misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"The cases: {', '.join(CASES)}")
    parser.add_argument(
        "cases", nargs="*", default=["*"], help="names, patterns such as 'hosted-*', or 'core' (default: all)"
    )
    parser.add_argument("--seconds", type=float, default=2, help="how long each load lasts (default: %(default)s)")
    parser.add_argument(
        "--processor-time",
        action="store_true",
        help="time a call by what the server computed meanwhile: steadier on a busy machine, but blind to waiting",
    )
    options = parser.parse_args()
    patterns = [each for given in options.cases for each in (CORE if given == "core" else [given])]
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(CASES, pattern)]:
        parser.error(f"No case matches {', '.join(unknown)}.")
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 65_536), hard_limit))
    print(
        "Another tenant's slowest call, and the peak memory of the server with its children: alone -> beside the load"
    )
    missed = []
    with (
        tempfile.TemporaryDirectory(prefix="toolhub-bench-") as folder,
        serving([sys.executable, str(PEER), "{port}"], core=ALL_CORES) as peer,
    ):
        stage = Stage(Path(folder), peer.port)
        for name, case in CASES.items():
            if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
                figures, misses = run(case, stage, options.seconds, processor_time=options.processor_time)
                print(f"{name:24} {figures}   {'MISS: ' + ', '.join(misses) if misses else 'ok'}", flush=True)
                missed += [name] * bool(misses)
    if missed:
        sys.exit(f"Missed: {' '.join(missed)}")


if __name__ == "__main__":
    main()
