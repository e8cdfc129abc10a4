"""The tools that Toolhub offers by itself. They need no grant, and no other tool may take their names."""

import functools
from collections.abc import Mapping

from toolhub.calls.snapshots import Offer, SourceSnapshot
from toolhub.kinds import jobs
from toolhub.models import Tool

JOB_TOOLS = tuple(jobs.tools.functions)
RESERVED_NAMES = frozenset(JOB_TOOLS)


@functools.cache
def own_offers() -> Mapping[str, Offer]:
    source = SourceSnapshot(id=-1, name="jobs", kind="jobs", revision=0, enabled=True, config={}, secrets={})
    return {
        spec.name: Offer(
            name=spec.name,
            path=f"toolhub/{spec.name}",
            tool_id=0,
            source=source,
            spec=spec,
            state=Tool.State.ACTIVE,
            enabled=True,
            read_only=spec.read_only,
            description=spec.description,
        )
        for spec in jobs.tools.specs()
    }
