"""Decides when a root's index is built, and builds it as a job."""

import asyncio
import time
from pathlib import Path

from toolhub.contracts import CallContext, Root, ToolError
from toolhub.kinds.files.index import catalog, processes
from toolhub.kinds.files.index.location import Location, is_large, location_of, obstacle
from toolhub.kinds.files.threads import Lane

#: A root is checked for needing a build no more often than this.
_ASK_SECONDS = 60
_PROGRESS_SECONDS = 0.2

_asked_at: dict[tuple[Path, bool], float] = {}


async def ask_for_build(context: CallContext, root: Root) -> None:
    location, now = location_of(context.principal.tenant_id, root), time.monotonic()
    # The key includes whether an index exists, so that the first build does not delay the first update.
    key = location.folder, catalog.exists(location.current)
    if now < _asked_at.get(key, -_ASK_SECONDS) + _ASK_SECONDS:
        return
    _asked_at[key] = now
    if await Lane.WALKS.run(context, is_worth_indexing, location):
        await context.toolhub.start_maintenance("index", {"root": root.name})


def is_worth_indexing(location: Location) -> bool:
    location.remove_others()
    return not obstacle(location.root) and (catalog.exists(location.current) or is_large(location.root))


async def build_in_child(context: CallContext, root: Root) -> str:
    location = location_of(context.principal.tenant_id, root)
    with await context.in_thread(processes.start, "build", location) as child:
        try:
            reported = 0
            while child.poll() is None:
                await asyncio.sleep(_PROGRESS_SECONDS)
                if (progress := location.progress_made()) and progress[0] > reported:
                    reported, total = progress
                    context.host.progress(reported, total, f"Indexed {reported:,} of {total:,} files")
        finally:
            child.kill()
    if child.returncode:
        raise ToolError(f"The root '{root.name}' could not be indexed, so searches scan it. The server's log says why.")
    return f"The index of the root '{root.name}' is up to date."
