"""Writes a tool's name and declaration in a form that every host accepts."""

import hashlib
import re
from collections.abc import Collection

from toolhub.contracts import JsonObject, ToolSpec
from toolhub.contracts.tools import MAX_TOOL_NAME
from toolhub.schemas.publishing import host_schema, published_schema

__all__ = ["declaration", "protocol_name", "public_name", "published_schema"]


def protocol_name(prefix: str, name: str, longest: int = MAX_TOOL_NAME) -> str:
    """Return a short name of the characters that MCP allows. One that had to change ends in a hash, to stay unique."""
    full = f"{prefix}_{name}" if prefix else name
    safe = re.sub(r"[^A-Za-z0-9_.-]", "_", full)
    return full if safe == full and len(full) <= longest else _hashed(safe, full, longest)


def public_name(allowed: str, taken: Collection[str]) -> str:
    """Narrow a name that MCP allows to one that every host takes: it has no dot, and begins with no digit or dash."""
    name = re.sub(r"^(?=[0-9-])", "tool_", allowed).replace(".", "_")
    return _hashed(name, allowed, MAX_TOOL_NAME) if name in taken or len(name) > MAX_TOOL_NAME else name


def _hashed(name: str, original: str, longest: int) -> str:
    return f"{name[: longest - 9]}_{hashlib.sha256(original.encode()).hexdigest()[:8]}"


def declaration(spec: ToolSpec, *, name: str, description: str, hidden: Collection[str], slow: bool) -> JsonObject:
    extras = dict(spec.extras)
    # Hosts refuse a job's id where an output schema was promised, and older hosts refuse any schema but an object's.
    if slow or extras.get("outputSchema", {}).get("type") != "object":
        extras.pop("outputSchema", None)
    return {
        **extras,
        "name": name,
        **({"title": spec.title} if spec.title else {}),
        "description": description,
        "inputSchema": host_schema(spec.input_schema, hidden),
        "annotations": {
            **spec.extras.get("annotations", {}),
            "readOnlyHint": spec.read_only,
            "destructiveHint": spec.destructive and not spec.read_only,
            "idempotentHint": spec.idempotent or spec.read_only,
            "openWorldHint": spec.open_world,
        },
    }
