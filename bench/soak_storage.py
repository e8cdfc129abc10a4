"""The checks of `bench.soak` on what is stored: backups while files change, and the bounds of a tenant's storage."""

import asyncio
import itertools
import shutil
import tarfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from bench.soak_setting import Site, require
from bench.soak_tenants import HOARDER, MOVER, PROBE, QUOTA_BYTES

BLOCK_BYTES = 4096
#: These are the documented bounds for a root of this quota.
MAX_VERSIONS_BYTES, MAX_ENTRIES, MAX_RESULTS_BYTES = 5 * QUOTA_BYTES, QUOTA_BYTES // BLOCK_BYTES + 64, 10_000_000
SEARCHERS = 4
COPIED_FILES = 20


async def _ids_of(site: Site, slug: str) -> str:
    """The path of a tenant's root, below both `roots` and `versions`."""
    query = f"SandboxRoot.objects.values_list('tenant', 'pk').get(tenant__slug='{slug}')"
    return "/".join(map(str, await asyncio.to_thread(site.evaluate, query)))


async def backup(site: Site) -> str:
    """Back up while one folder is moved to and fro, another is copied and deleted, and a counter is overwritten."""
    for path in ["work/a/report/precious", *(f"work/original/{number}" for number in range(COPIED_FILES))]:
        await site.succeed(MOVER, "write_file", "Created", path=path, content="precious")
    counted, slowest, backing_up = 0, 0.0, True

    async def move() -> None:
        for source, destination in ("az", "za"):
            paths = {"source": f"work/{source}/report", "destination": f"work/{destination}/report"}
            await site.succeed(MOVER, "move_file", "Moved", **paths)

    async def copy() -> None:
        await site.succeed(MOVER, "copy_file", "Copied", source="work/original", destination="work/copy")
        await site.succeed(MOVER, "delete_file", "Deleted", path="work/copy", recursive=True)

    async def count() -> None:
        nonlocal counted, slowest
        began = time.monotonic()
        await site.succeed(MOVER, "write_file", "Created|Replaced", path="work/counter", content=str(counted + 1))
        counted, slowest = counted + 1, max(slowest, time.monotonic() - began)

    async def repeat(step: Callable[[], Awaitable[None]]) -> None:
        while backing_up:
            await step()
            await asyncio.sleep(0.01)

    await count()
    archive, changing = site.folder / "backup.tar.gz", asyncio.gather(*map(repeat, (move, copy, count)))
    try:
        await asyncio.sleep(0.3)
        confirmed = counted
        done = await site.command("backup", archive)
    finally:
        backing_up = False
        await changing
        await site.succeed(MOVER, "delete_file", "Deleted", path="work", recursive=True)
    require(not done.returncode, f"The backup failed: {done.stderr}")
    work = await _restored(site, archive) / "roots" / await _ids_of(site, MOVER) / "work"
    require(len(found := list(work.glob("*/report/precious"))) == 1, f"The moved file is there {len(found)} times")
    require(int((work / "counter").read_text()) >= confirmed, "The backup lacks a write that came before it")
    copied = len(list(work.glob("copy/*")))
    require(copied == COPIED_FILES or not (work / "copy").exists(), f"The backup has {copied} files of a copied folder")
    return f"whole after {counted} overwrites, of which the slowest took {slowest * 1000:.0f} ms"


async def _restored(site: Site, archive: Path) -> Path:
    """On PostgreSQL a restore needs a dump as well, so there the archive is only checked, and then unpacked."""
    shutil.rmtree(home := site.folder / "restored", ignore_errors=True)
    done = await site.command("restore", *["--check"] * bool(site.database_url), archive, TOOLHUB_HOME=str(home))
    require(not done.returncode, f"The restore failed: {done.stderr}")
    if site.database_url:
        with tarfile.open(archive) as opened:
            for member in opened:
                if member.name.startswith("roots/"):
                    opened.extract(member, home)
    return home


async def storage_bounds(site: Site) -> str:
    """One tenant overwrites, copies empty folders and searches, each until it would have passed its bound."""
    await site.succeed(PROBE, "write_file", "Created|Replaced", path="neighbour", content="first")
    await site.succeed(PROBE, "write_file", "Replaced", path="neighbour", content="second")
    ids, neighbour = await asyncio.gather(_ids_of(site, HOARDER), _ids_of(site, PROBE))

    for size in (QUOTA_BYTES * 9 // 10, 1) * 10:
        await site.succeed(HOARDER, "write_file", "Created|Replaced", path="file", content="x" * size)
    kept = [each for each in (site.home / "versions" / ids).iterdir() if not each.is_symlink()]
    versions = sum(max(BLOCK_BYTES, each.stat().st_blocks * 512) for each in kept)
    require(QUOTA_BYTES < versions <= MAX_VERSIONS_BYTES, f"The versions take {versions:,} bytes")
    require(any((site.home / "versions" / neighbour).glob("*-overwritten")), "A neighbour's version is gone")

    for number in range(10):
        await site.succeed(HOARDER, "make_folder", "Created", path=f"tree/original/{number}")
    for number in itertools.count():
        text = await site.call(HOARDER, "copy_file", {"source": "tree/original", "destination": f"tree/{number}"})
        entries = len(list((site.home / "roots" / ids).rglob("*")))
        require(entries <= MAX_ENTRIES, f"The root has {entries} entries")
        if not text.startswith("Copied"):
            break
    await site.succeed(HOARDER, "delete_file", "Deleted", path="tree", recursive=True)
    require("quota" in text, f"A copy was answered {text}")

    await site.succeed(HOARDER, "write_file", "Replaced", path="file", content=f"needle {'x' * 150}\n" * 500)
    results = await _search_past_the_allowance(site)
    return f"{versions / 1e6:.1f} MB of versions, {entries} entries, {results / 1e6:.1f} MB of job results"


async def _search_past_the_allowance(site: Site) -> int:
    """Return the bytes of job results that are still stored."""
    fetched = 0

    async def keep_searching() -> None:
        nonlocal fetched
        while fetched < MAX_RESULTS_BYTES * 1.3:
            text = await site.succeed(HOARDER, "search_in_files", "file:1: needle", keyword="needle", max_hits=1000)
            fetched += len(text)

    await asyncio.gather(*(keep_searching() for _ in range(SEARCHERS)))
    query = f"list(Job.objects.filter(tenant__slug='{HOARDER}').values_list('result', flat=True))"
    stored = await asyncio.to_thread(site.evaluate, f"sum(len(each['content'][0]['text']) for each in {query})")
    # Results that are collected at the same moment may each count on the same room.
    require(stored <= MAX_RESULTS_BYTES * 1.05, f"Job results take {stored:,} bytes")
    return stored
