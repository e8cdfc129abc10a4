"""Writes a tool's declaration in a form that every host accepts.

Hosts and model APIs refuse a combinator at the root, an array without `items`, a property without
`type` and older dialect markers. Only the published form is loosened: calls meet the full schema.
"""

import hashlib
import re
from collections.abc import Collection
from typing import Any

from toolhub.calls.shapes import ANY_TYPE, Shape, resolve
from toolhub.contracts import JsonObject, ToolSpec
from toolhub.models.sources import MAX_TOOL_NAME

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_ROOT = {
    *_COMBINATORS,
    "not",
    "if",
    "then",
    "else",
    "enum",
    "const",
    "$ref",
    "$id",
    "dependentSchemas",
}
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_TYPE_HINTS = {"properties": "object", "items": "array", "prefixItems": "array", "minimum": "number"}
_TYPE_ORDER = ("string", "number", "integer", "boolean", "object", "array", "null")
_ANY_ITEM = {"type": ["string", "number", "boolean", "object", "null"]}


def public_name(prefix: str, name: str, longest: int = MAX_TOOL_NAME) -> str:
    """A short name of safe characters. One that had to change ends in a hash, to stay unique."""
    full = f"{prefix}_{name}" if prefix else name
    safe = re.sub(r"[^A-Za-z0-9_.-]", "_", full)
    if safe == full and len(full) <= longest:
        return full
    return f"{safe[: longest - 9]}_{hashlib.sha256(full.encode()).hexdigest()[:8]}"


def declaration(spec: ToolSpec, *, name: str, description: str, hidden: Collection[str], slow: bool) -> JsonObject:
    extras = dict(spec.extras)
    # Hosts refuse word of a job where an output schema was promised, and older ones any schema but an object's.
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


def published_schema(schema: JsonObject, hidden: Collection[str] = ()) -> JsonObject:
    root = {keyword: value for keyword, value in schema.items() if keyword not in _NOT_AT_ROOT}
    root["type"] = "object"
    root["properties"] = {}
    for name, forms in Shape(schema, schema).property_schemas.items():
        if name not in hidden:
            own = schema.get("properties", {}).get(name)
            distinct = [own] if own else [form for i, form in enumerate(forms) if form not in forms[:i]]
            root["properties"][name] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
    root.pop("required", None)
    if required := [name for name in _always_required(schema, schema, set()) if name not in hidden]:
        root["required"] = required
    return _explicit(root, schema)


def _always_required(schema: Any, root: JsonObject, above: set[int]) -> list[str]:
    if not isinstance(schema, dict) or id(schema) in above:
        return []
    above = above | {id(schema)}
    names = list(schema.get("required", ()))
    for each in (resolve(root, schema.get("$ref")), *schema.get("allOf", ())):
        names += _always_required(each, root, above)
    for keyword in ("anyOf", "oneOf"):
        branches = [_always_required(each, root, above) for each in schema.get(keyword, ())]
        names += [name for name in (branches or [[]])[0] if all(name in branch for branch in branches)]
    return list(dict.fromkeys(names))


def _explicit(schema: Any, root: JsonObject, *, needs_type: bool = True) -> JsonObject:
    node = {k: v for k, v in schema.items() if k != "$schema"} if isinstance(schema, dict) else {}
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    for keyword in _SCHEMA_MAPS:
        if keyword in node:
            node[keyword] = {name: _explicit(each, root) for name, each in node[keyword].items() if each is not False}
    for keyword in (*_COMBINATORS, "prefixItems"):
        if keyword in node:
            alone = keyword == "prefixItems" or (keyword != "allOf" and "type" not in node)
            node[keyword] = [_explicit(each, root, needs_type=alone) for each in node[keyword]]
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _explicit(node["additionalProperties"], root, needs_type=False)
    if needs_type and not any(keyword in node for keyword in ("type", "$ref", *_COMBINATORS)):
        node["type"] = _likely_type(node, root)
    if node.get("items") not in (None, True, False, {}):
        node["items"] = _explicit(node["items"], root)
    elif "array" in node.get("type", ()):
        node["items"] = _ANY_ITEM
    return node


def _likely_type(node: JsonObject, root: JsonObject) -> str | list[str]:
    types = Shape(node, root).types or ANY_TYPE
    if types == ANY_TYPE:
        types = frozenset(each for keyword, each in _TYPE_HINTS.items() if keyword in node) or types
    ordered = [each for each in _TYPE_ORDER if each in types and not (each == "integer" and "number" in types)]
    return ordered[0] if len(ordered) == 1 else ordered
