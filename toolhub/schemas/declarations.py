"""Writes a tool's name and declaration in a form that every host accepts."""

import hashlib
import re
from collections.abc import Collection

from toolhub.contracts import JsonObject, ToolSpec
from toolhub.contracts.tools import MAX_TOOL_NAME
from toolhub.schemas.publishing import published_schema

__all__ = ["declaration", "public_name", "published_schema"]


def public_name(prefix: str, name: str, longest: int = MAX_TOOL_NAME) -> str:
    """Return a short name of safe characters. One that had to change ends in a hash, to stay unique."""
    full = f"{prefix}_{name}" if prefix else name
    safe = re.sub(r"[^A-Za-z0-9_.-]", "_", full)
    if safe == full and len(full) <= longest:
        return full
    return f"{safe[: longest - 9]}_{hashlib.sha256(full.encode()).hexdigest()[:8]}"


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
        "inputSchema": published_schema(spec.input_schema, hidden),
        "annotations": {
            **spec.extras.get("annotations", {}),
            "readOnlyHint": spec.read_only,
            "destructiveHint": spec.destructive and not spec.read_only,
            "idempotentHint": spec.idempotent or spec.read_only,
            "openWorldHint": spec.open_world,
        },
    }
