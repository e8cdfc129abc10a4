"""Puts results into the wire form that the host's protocol revision understands."""

import msgspec

from toolhub.contracts.calls import Result
from toolhub.contracts.tools import JsonObject

#: Each type of content was introduced by this revision.
_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_KNOWS_ALL = max(_SINCE.values())
#: Before this revision, structured content must be an object.
_ANY_STRUCTURE = "2026-07-28"


def on_the_wire(result: Result, version: str) -> JsonObject:
    content = result.content if version >= _KNOWS_ALL else [block_for(each, version) for each in result.content]
    wire: JsonObject = {"content": content, "isError": result.is_error}
    if result.structured is not None:
        if version >= _ANY_STRUCTURE or isinstance(result.structured, dict):
            wire["structuredContent"] = result.structured
        elif not content:
            wire["content"] = Result.of(msgspec.json.encode(result.structured).decode()).content
    if result.meta:
        wire["_meta"] = result.meta
    return wire


def block_for(block: JsonObject, version: str) -> JsonObject:
    """Convert a block to a type that the host knows, since it would refuse the whole result for one unknown type."""
    if version >= _SINCE.get(block["type"], ""):
        return block
    if block["type"] == "audio":
        resource = {"uri": "audio:inline", "mimeType": block["mimeType"], "blob": block["data"]}
        return {"type": "resource", "resource": resource}
    return {"type": "text", "text": f"{block['name']}: {block['uri']}\n{block.get('description') or ''}".strip()}
