"""Writes an input schema in a form that every host accepts.

Hosts and model APIs refuse a combinator at the root, an array without `items`, a property without
`type` and older dialect markers. Only the published form is loosened: calls meet the full schema.
"""

from collections.abc import Collection
from typing import Any

import msgspec

from toolhub.guards.compute.schemas import compile_schema
from toolhub.schemas.portability import portable_schema, renamed_arguments
from toolhub.schemas.shapes import ANY_TYPE, JsonObject, Shape, resolve
from toolhub.wording import quoted

#: The server decodes and encodes a schema in single steps that hold the GIL.
MAX_SCHEMA_BYTES = 2_000_000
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
    "dependentSchemas",
    "dependencies",
}
#: These keywords are dropped. Published references are plain pointers, and an `$id` would change their meaning.
_DROPPED = ("$schema", "$id", "id", "additionalItems")
_KEPT_PLACES = ("#/$defs/", "#/definitions/")
_MOVED = "referenced_"
_ANY_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": True}
_SCHEMA_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_TYPE_HINTS = {"properties": "object", "items": "array", "prefixItems": "array", "minimum": "number"}
_TYPE_ORDER = ("string", "number", "integer", "boolean", "object", "array", "null")
_ANY_ITEM = {"type": ["string", "number", "boolean", "object", "null"]}
#: Under an older draft, a newer keyword may hold anything. One such tool must not cost a tenant its list.
_UNREADABLE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


def schema_problem(schema: JsonObject) -> str:
    """Why a schema cannot be a tool's, or nothing. Run in the compute pool, it proves both steps to be affordable."""
    try:
        compile_schema(schema)
    except ValueError as error:
        path, reason = getattr(error, "instance_path", ()), str(error).partition("\n")[0]
        if path and path[-1] == "type":
            reason = "a type is string, integer, number, boolean, array, object or null"
        place = f" at {quoted('.'.join(map(str, path)), 200)}" if path else ""
        return f"is not valid{place}: {reason[:1000]}"
    if any(len(msgspec.json.encode(each)) > MAX_SCHEMA_BYTES for each in (schema, host_schema(schema))):
        return f"is larger than {MAX_SCHEMA_BYTES:,} bytes. Make it smaller"
    return ""


def host_schema(schema: JsonObject, hidden: Collection[str] = ()) -> JsonObject:
    """Return the schema as hosts are given it."""
    try:
        return portable_schema(_published(schema, hidden), renamed_arguments(Shape(schema, schema).property_schemas))
    except _UNREADABLE:
        return _ANY_ARGUMENTS


def published_schema(schema: JsonObject, hidden: Collection[str] = ()) -> JsonObject:
    """Return the schema as one object of typed arguments, which still have their own names and rules."""
    try:
        return _published(schema, hidden)
    except _UNREADABLE:
        return _ANY_ARGUMENTS


def _published(schema: JsonObject, hidden: Collection[str]) -> JsonObject:
    root = {keyword: value for keyword, value in schema.items() if keyword not in _NOT_AT_ROOT}
    root["type"] = "object"
    root["properties"] = {}
    for name, forms in Shape(schema, schema).property_schemas.items():
        if name not in hidden:
            own = schema.get("properties", {}).get(name)
            distinct = [own] if own else list({msgspec.json.encode(form): form for form in forms}.values())
            root["properties"][name] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
    root.pop("required", None)
    if required := [name for name in always_required(schema, schema, {}) if name not in hidden]:
        root["required"] = required
    moved: list[str] = []
    published = _explicit(root, schema, moved)
    # The list grows during the loop, since a moved schema can refer to further ones.
    for number, reference in enumerate(moved):
        target = _explicit(resolve(schema, reference), schema, moved)
        target.pop("$anchor", None)
        published.setdefault("$defs", {})[f"{_MOVED}{number}"] = target
    return published


def always_required(schema: Any, root: JsonObject, known: dict[int, list[str]]) -> list[str]:
    if not isinstance(schema, dict) or id(schema) in known:
        return known.get(id(schema), [])
    known[id(schema)] = []
    names = list(schema.get("required", ()))
    for each in (resolve(root, schema.get("$ref")), *schema.get("allOf", ())):
        names += always_required(each, root, known)
    for keyword in ("anyOf", "oneOf"):
        branches = [always_required(each, root, known) for each in schema.get(keyword, ())]
        names += [name for name in (branches or [[]])[0] if all(name in branch for branch in branches)]
    known[id(schema)] = list(dict.fromkeys(names))
    return known[id(schema)]


def _explicit(schema: Any, root: JsonObject, moved: list[str], *, needs_type: bool = True) -> JsonObject:
    """Return a schema with every type spelt out.

    `moved` collects the references whose targets must be copied to `$defs`.
    """
    node = _in_the_present_draft(schema) if isinstance(schema, dict) else {}
    reference = node.get("$ref", "#")
    if reference != "#" and not (reference.startswith(_KEPT_PLACES) and type(resolve(root, reference)) is dict):
        if reference not in moved:
            moved.append(reference)
        node["$ref"] = f"#/$defs/{_MOVED}{moved.index(reference)}"
    for keyword in _SCHEMA_MAPS:
        if keyword in node:
            allowed = ((name, each) for name, each in node[keyword].items() if each is not False)
            node[keyword] = {name: _explicit(each, root, moved) for name, each in allowed}
    for keyword in (*_COMBINATORS, "prefixItems"):
        if keyword in node:
            alone = keyword == "prefixItems" or (keyword != "allOf" and "type" not in node)
            node[keyword] = [_explicit(each, root, moved, needs_type=alone) for each in node[keyword]]
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _explicit(node["additionalProperties"], root, moved, needs_type=False)
    if needs_type and not any(keyword in node for keyword in ("type", "$ref", *_COMBINATORS)):
        node["type"] = _likely_type(node, root)
    if node.get("items") not in (None, True, False, {}):
        node["items"] = _explicit(node["items"], root, moved)
    elif "array" in node.get("type", ()):
        node["items"] = _ANY_ITEM
    return node


def _in_the_present_draft(schema: JsonObject) -> JsonObject:
    node = {keyword: value for keyword, value in schema.items() if keyword not in _DROPPED}
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if type(node.get(exclusive)) is bool and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    return node


def _likely_type(node: JsonObject, root: JsonObject) -> str | list[str]:
    types = Shape(node, root).types or ANY_TYPE
    if types == ANY_TYPE:
        types = frozenset(each for keyword, each in _TYPE_HINTS.items() if keyword in node) or types
    ordered = [each for each in _TYPE_ORDER if each in types and not (each == "integer" and "number" in types)]
    return ordered[0] if len(ordered) == 1 else ordered
