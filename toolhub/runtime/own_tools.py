"""The tools that Toolhub offers by itself. They need no grant, and no other tool may take their names."""

import functools
from collections.abc import Mapping

from toolhub.runtime.snapshots import Offer, SourceSnapshot
from toolhub.contracts import JsonObject, ToolSpec
from toolhub.kinds import jobs
from toolhub.kinds import tool_search
from toolhub.models import Tool

_NAME_AND_ARGUMENTS: JsonObject = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "arguments": {"type": "object", "additionalProperties": True, "description": "As its input_schema says."},
    },
    "required": ["name"],
}
# Hosts decide whether to ask the user by a tool's annotations, so there is a read-only proxy tool and a general one.
CALL_TOOL = ToolSpec(
    name="call_tool",
    description="Call any tool that search_tools found. For one marked read_only, use call_read_only_tool.",
    input_schema=_NAME_AND_ARGUMENTS,
)
CALL_READ_ONLY_TOOL = ToolSpec(
    name="call_read_only_tool",
    description="Call a tool that search_tools found and marked read_only.",
    input_schema=_NAME_AND_ARGUMENTS,
    read_only=True,
)

#: A call of one of these proxy tools becomes a call of the tool that it names.
DOORS = (CALL_READ_ONLY_TOOL.name, CALL_TOOL.name)
SEARCH_TOOLS = (tool_search.SEARCH_TOOLS.name, *DOORS)
JOB_TOOLS = tuple(jobs.tools.functions)
RESERVED_NAMES = frozenset(JOB_TOOLS + SEARCH_TOOLS)


@functools.cache
def own_offers() -> Mapping[str, Offer]:
    specs = {"jobs": jobs.tools.specs(), "search": [tool_search.SEARCH_TOOLS, CALL_READ_ONLY_TOOL, CALL_TOOL]}
    offers: dict[str, Offer] = {}
    for number, kind in enumerate(specs, 1):
        source = SourceSnapshot(id=-number, name="toolhub", kind=kind, revision=0, enabled=True, config={}, secrets={})
        offers |= {spec.name: ungranted_offer(source, spec) for spec in specs[kind]}
    return offers


def ungranted_offer(source: SourceSnapshot, spec: ToolSpec) -> Offer:
    return Offer(
        name=spec.name,
        path=f"{source.name}/{spec.name}",
        tool_id=0,
        source=source,
        spec=spec,
        state=Tool.State.ACTIVE,
        enabled=True,
        read_only=spec.read_only,
        description=spec.description,
    )
