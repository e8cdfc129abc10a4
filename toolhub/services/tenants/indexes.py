"""Reports on the search indexes of roots, builds them, and clears away those that no root has."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from asgiref.sync import async_to_sync
from django.db import connection

from toolhub.calls.job_execution import running_hub
from toolhub.calls.jobs.submitting import submit_maintenance
from toolhub.contracts import ToolError
from toolhub.kinds.files.index import catalog, processes
from toolhub.kinds.files.index.location import (
    LARGE_BYTES,
    LARGE_FILES,
    Location,
    is_large,
    location_of,
    obstacle,
    remove_indexes,
    stored,
)
from toolhub.kinds.files.index.messages import IndexQuery
from toolhub.kinds.files.index.narrowing import ask
from toolhub.kinds.files.index.upkeep import is_worth_indexing
from toolhub.models import Job, SandboxRoot
from toolhub.services.actors import Actor
from toolhub.services.errors import Conflict

State = Literal["ready", "building", "missing", "not needed", "unavailable"]
_BUILD = "files/index"


@dataclass(frozen=True)
class IndexStatus:
    state: State
    explanation: str
    files: int | None = None
    text_bytes: int | None = None
    index_bytes: int | None = None
    built_at: datetime | None = None
    files_done: int | None = None
    files_to_do: int | None = None


def index_status(actor: Actor, root: SandboxRoot) -> IndexStatus:
    actor.require_tenant(root.tenant)
    location = _location(root)
    if problem := obstacle(location.root):
        return IndexStatus("unavailable", f"{problem} Searches scan this root.")
    if location.is_locked("build"):
        done, total = location.progress_made() or (0, None)
        return IndexStatus("building", "Searches work meanwhile.", files_done=done, files_to_do=total)
    unfinished = Job.objects.filter(tenant=root.tenant, tool=_BUILD, ended_at=None)
    if {"root": root.name} in unfinished.values_list("arguments", flat=True):
        return IndexStatus("building", "The build is queued as a job. Searches work meanwhile.")
    if summary := catalog.summary_of(location.current):
        answer = ask(location, IndexQuery(prefix="", inode=0, glob="", include_ignored=False))
        if answer and answer.problem:
            return IndexStatus("unavailable", f"{answer.problem} Searches scan this root.")
        built_at = datetime.fromtimestamp(summary.built_at, UTC)
        explanation = "Searches see every change at once, and read changed files until they are indexed."
        return IndexStatus("ready", explanation, summary.files, summary.text_bytes, summary.index_bytes, built_at)
    try:
        if is_large(location.root):
            return IndexStatus("missing", "The next search of this root starts a build.")
    except ToolError as error:
        return IndexStatus("unavailable", str(error))
    least = f"{LARGE_FILES:,} files and {LARGE_BYTES // 1_000_000} MB"
    return IndexStatus("not needed", f"A root under {least} is scanned quickly enough.")


def start_build(actor: Actor, root: SandboxRoot) -> None:
    """Queue the job that a search would queue, however small the root is."""
    actor.require_tenant(root.tenant)
    if problem := obstacle(root.as_root()):
        raise Conflict(problem)
    if root.tenant.suspended or root.tenant.deleted_at:
        raise Conflict("The tenant is suspended or deleted, so it runs no jobs.")

    async def submit() -> None:
        async with running_hub() as hub:
            await submit_maintenance(hub, root.tenant_id, _BUILD, {"root": root.name})

    # Release this thread's connection, since the hub takes its own from the same pool.
    connection.close()
    async_to_sync(submit)()


def update_index(actor: Actor, root: SandboxRoot, progress: Callable[[int, int], None]) -> IndexStatus:
    """Build in this process, if the root deserves an index, and wait."""
    from toolhub.kinds.files.index.building import build

    if (status := index_status(actor, root)).state == "unavailable" or not is_worth_indexing(_location(root)):
        return status
    try:
        build(_location(root), progress)
    except (OSError, ValueError) as error:
        # Tantivy reports a full disk as a ValueError.
        raise Conflict(f"Cannot write the index of the root '{root}': {error}") from None
    return index_status(actor, root)


def tend_indexes() -> None:
    """Remove the indexes of roots that are gone, or whose rules have changed."""
    # The folders are listed first, so that the index of a root that is made meanwhile is not removed.
    if not (folders := stored()):
        return
    roots = SandboxRoot.objects.filter(pk__in=[each.parent.name for each in folders], tenant__deleted_at=None)
    wanted = [_location(each) for each in roots]
    remove_indexes(set(folders) - {each.folder for each in wanted})
    # Start the watchers now, so that the first searches after a restart need not scan.
    for location in [each for each in wanted if catalog.exists(each.current)][: processes.MAX_WATCHERS // 2]:
        _watch_once(location)


@functools.cache
def _watch_once(location: Location) -> None:
    with contextlib.suppress(OSError):
        processes.start_watcher(location)


def _location(root: SandboxRoot) -> Location:
    return location_of(root.tenant_id, root.as_root())
