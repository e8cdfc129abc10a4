"""Mixed calls and changes of configuration on loopback, while processes are killed at random.

It fails on a wrong answer, another tenant's answer, a lost job, a write that is missing from its file or
from the log, or growth in memory, descriptors or connections. Linux only.
"""

import argparse
import asyncio
import contextlib
import json
import random
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import psycopg

from bench.load import LEGACY, MODERN, Target, request
from bench.servers import HIGH_LIMIT, Toolhub, free_port
from bench.soak_setting import Node, echoing, make_database, sources
from tests.support.servers import Postgres, Redis
from toolhub.kinds.files.index.location import LARGE_FILES

TENANTS = 8
CALLERS = 8
PAUSE_SECONDS = 0.04
ROW = '{"columns":["slug"],"rows":[["%s"]]}'
MIX = {
    "hello": 4,
    "read": 4,
    "http": 2,
    "sql": 2,
    "hosted": 2,
    "search": 1,
    "outside write": 1,
    "write": 1,
    "collect": 2,
}
#: Growth that passes for flat, between the middle and the end of a process's undisturbed life.
ALLOWED_GROWTH = {"MB": 8, "descriptors": 10, "connections": 6}


@dataclass
class Tenant:
    slug: str
    root: Path
    token: str = ""
    #: Lines whose append was confirmed.
    written: list[str] = field(default_factory=list)
    #: Jobs that were accepted, each with the text that its result must hold.
    jobs: dict[str, str] = field(default_factory=dict)


class Soak:
    def __init__(self, folder: Path, variables: dict[str, str], seed: int) -> None:
        self.random = random.Random(seed)
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []
        self.tenants = [Tenant(f"t{number}", folder / f"t{number}") for number in range(TENANTS)]
        for tenant in self.tenants:
            tenant.root.mkdir()
            (tenant.root / "owner.txt").write_text(f"owned by {tenant.slug}\n")
        for number in range(LARGE_FILES):
            (self.tenants[0].root / f"filler{number}.txt").write_text("enough for an index\n")
        make_database(folder / "owners.db", [tenant.slug for tenant in self.tenants])
        self.echo_port = free_port()
        self.sources = sources(folder / "owners.db", self.echo_port)
        self.toolhub = Toolhub(self.manifest(0), TOOLHUB_JOB_WAIT="0.01", TOOLHUB_LOG_LEVEL="error", **variables)
        for tenant in self.tenants:
            tenant.token = self.toolhub.run("key", "create", tenant.slug)
        self.database_url = variables.get("TOOLHUB_DATABASE_URL")
        self.servers = [Node(self.toolhub, "serve", port=free_port()) for _ in range(2 if variables else 1)]
        self.workers = [Node(self.toolhub, "worker", "--concurrency", "3") for _ in range(2 if variables else 0)]

    def manifest(self, edition: int) -> dict:
        def entry(tenant: Tenant) -> dict:
            return {
                "instructions": f"Edition {edition}",
                "rate_limit": HIGH_LIMIT,
                "daily_quota": 10**9 if edition % 2 else None,
                "roots": {"own": {"path": str(tenant.root), "writable": True}},
                "tools": ["basics/*", "files/*", *(f"{name}/*" for name in self.sources)],
                "grants": {tool: {"fixed_arguments": {"slug": tenant.slug}} for tool in ("web/echo", "db/owner")},
            }

        return {"sources": self.sources, "tenants": {tenant.slug: entry(tenant) for tenant in self.tenants}}

    async def call(self, tenant: Tenant, tool: str, arguments: dict) -> str | None:
        """The result's text; None when the server was killed or is starting."""
        target = Target(self.random.choice(self.servers).port, f"/t/{tenant.slug}/mcp", tenant.token)
        params = {"name": tool, "arguments": arguments}
        headers, body = request(target, "tools/call", params, self.random.choice([LEGACY, MODERN]))
        try:
            async with self.http.post(target.url, headers=headers | {"Accept": "application/json"}, data=body) as reply:
                message = await reply.json()
        except aiohttp.ClientError:
            self.counts["unanswered"] += 1
            return None
        self.counts["answered"] += 1
        return message["result"]["content"][0]["text"] if "result" in message else json.dumps(message)

    def expect(self, text: str | None, wanted: str) -> None:
        if text is not None and text != wanted:
            self.faults.append(f"Expected {wanted!r}, got {text[:300]!r}")

    async def keep_calling(self, until: float) -> None:
        while time.monotonic() < until:
            tenant, number = self.random.choice(self.tenants), self.random.getrandbits(48)
            match self.random.choices(list(MIX), list(MIX.values()))[0]:
                case "http":
                    self.expect(await self.call(tenant, "echo", {"word": str(number)}), f"/{tenant.slug}/{number}")
                case "sql":
                    self.expect(await self.call(tenant, "owner", {}), ROW % tenant.slug)
                case "hosted":
                    self.expect(await self.call(tenant, "child_hello", {"name": str(number)}), f"Hello, {number}!")
                case "outside write" if tenant is self.tenants[0]:
                    await asyncio.to_thread((tenant.root / f"o{number}.txt").write_text, f"<{number}>")
                    text = await self.call(tenant, "search_in_files", {"keyword": f"<{number}>"})
                    self.settle(tenant, text, f"o{number}.txt:1: <{number}>")
                case "hello":
                    self.expect(await self.call(tenant, "hello", {"name": str(number)}), f"Hello, {number}!")
                case "read":
                    self.expect(
                        await self.call(tenant, "read_file", {"path": "owner.txt"}), f"1: owned by {tenant.slug}"
                    )
                case "search":
                    text = await self.call(tenant, "search_in_files", {"keyword": "owned by", "glob": "owner.*"})
                    self.settle(tenant, text, f"owner.txt:1: owned by {tenant.slug}")
                case "write":
                    line = f"w{number}"
                    arguments = {"path": "journal.txt", "content": f"{line}\n", "append": True}
                    if (text := await self.call(tenant, "write_file", arguments)) is not None:
                        tenant.written.append(line)
                        self.expect(text[:5], "Added")
                case "collect" if tenant.jobs:
                    await self.collect(tenant, next(iter(tenant.jobs)))
            await asyncio.sleep(PAUSE_SECONDS)

    def settle(self, tenant: Tenant, text: str | None, wanted: str) -> None:
        if text and (job := re.search(r'get_job with job_id "(\w+)"', text)):
            tenant.jobs[job[1]] = wanted
        else:
            self.expect(text, wanted)

    async def collect(self, tenant: Tenant, job_id: str) -> None:
        wanted = tenant.jobs.pop(job_id)
        text = await self.call(tenant, "get_job", {"job_id": job_id})
        if text is None:
            tenant.jobs[job_id] = wanted
        self.settle(tenant, text, wanted)
        self.counts["jobs collected"] += job_id not in tenant.jobs

    async def keep_changing(self, until: float) -> None:
        while time.monotonic() < until:
            await asyncio.sleep(self.random.uniform(5, 15))
            self.counts["changes"] += 1
            await asyncio.to_thread(self.toolhub.apply, self.manifest(self.counts["changes"]))

    async def keep_killing(self, until: float) -> None:
        """The first server is watched for growth, so it is spared whenever there is another."""
        while time.monotonic() + (pause := self.random.uniform(5, 25)) < until:
            await asyncio.sleep(pause)
            self.random.choice(self.servers[1:] + self.workers or self.servers).kill_and_start()
            self.counts["kills"] += 1

    async def watch(self, since: float, until: float) -> None:
        await asyncio.sleep(since - time.monotonic())
        samples = []
        while time.monotonic() < until:
            samples.append(self.servers[0].measure() | await asyncio.to_thread(self.connections))
            await asyncio.sleep(1)
        fifth = max(1, len(samples) // 5)
        for name in samples[0]:
            middle, end = (
                statistics.median(each[name] for each in part)
                for part in (samples[2 * fifth : 3 * fifth], samples[-fifth:])
            )
            print(f"{name}: {middle:.0f} in the middle, {end:.0f} at the end")
            if end - middle > ALLOWED_GROWTH[name]:
                self.faults.append(f"{name} grew from {middle:.0f} to {end:.0f}")

    def connections(self) -> dict[str, float]:
        if not self.database_url:
            return {}
        with psycopg.connect(self.database_url) as database:
            [count] = database.execute(
                "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            ).fetchone()
        return {"connections": count}

    async def run(self, seconds: float) -> None:
        began = time.monotonic()
        until = began + seconds
        # A lone server is killed in the first half, and watched in the second.
        calm = began if self.workers else began + seconds / 2
        async with echoing(self.echo_port), aiohttp.ClientSession() as self.http:
            callers = [self.keep_calling(until) for _ in range(CALLERS)]
            killing = self.keep_killing(until if self.workers else calm)
            await asyncio.gather(*callers, self.keep_changing(until), killing, self.watch(calm, until))
            while any(tenant.jobs for tenant in self.tenants) and time.monotonic() < until + 60:
                for tenant in self.tenants:
                    for job_id in list(tenant.jobs):
                        await self.collect(tenant, job_id)
                await asyncio.sleep(0.2)

    def audit(self) -> None:
        query = "print(*Call.objects.filter(tool='files/write_file').values_list('arguments', flat=True))"
        logged = set(re.findall(r"w\d+", self.toolhub.run("shell", "-v0", "-c", query)))
        for tenant in self.tenants:
            journal = tenant.root / "journal.txt"
            lines = Counter(journal.read_text().split() if journal.exists() else [])
            self.counts["writes"] += lines.total()
            self.faults += [f"The job {job_id} never ended" for job_id in tenant.jobs]
            self.faults += [f"The write {line} was lost" for line in tenant.written if line not in lines]
            self.faults += [f"The write {line} ran twice" for line, times in lines.items() if times > 1]
            self.faults += [f"The write {line} is not in the log" for line in lines if line not in logged]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--cluster", action="store_true", help="two servers and two workers, on PostgreSQL and Redis")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with contextlib.ExitStack() as exits:
        variables = {}
        if options.cluster:
            variables["TOOLHUB_DATABASE_URL"] = exits.enter_context(Postgres()).new_database()
            variables["TOOLHUB_REDIS_URL"] = exits.enter_context(Redis()).url
        soak = Soak(Path(exits.enter_context(tempfile.TemporaryDirectory())), variables, options.seed)
        try:
            asyncio.run(soak.run(options.minutes * 60))
        finally:
            for node in soak.workers + soak.servers:
                node.stop()
        soak.audit()
    print(", ".join(f"{count:,} {name}" for name, count in soak.counts.items()))
    print(*soak.faults[:20], f"{len(soak.faults)} faults", sep="\n")
    sys.exit(bool(soak.faults) or not soak.counts["writes"])


if __name__ == "__main__":
    main()
