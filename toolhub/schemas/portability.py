"""Rewrites the parts of a published schema for which some host or model API refuses the whole list of tools.

A rule that has no portable form moves into the description. Calls still meet the full schema.
"""

import hashlib
import math
import re
from collections.abc import Collection
from typing import Any

import msgspec

from toolhub.schemas.shapes import TYPE_NAMES, JsonObject

_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
#: Look-arounds, back-references and Unicode classes are missing from some hosts' regular expressions.
_UNPORTABLE_PATTERN = re.compile(r"\(\?<?[=!]|\\[1-9kpP]")
_OF_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORDS_OF_TYPE = {
    "string": ("minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType"),
    "integer": _OF_NUMBERS,
    "number": _OF_NUMBERS,
    "array": ("items", "prefixItems", "minItems", "maxItems", "uniqueItems"),
    "object": ("properties", "required", "additionalProperties", "patternProperties"),
}
_OF_ONE_TYPE = frozenset({"type", "enum"}.union(*_KEYWORDS_OF_TYPE.values()))
_NULL = {"type": "null"}


def renamed_arguments(names: Collection[str]) -> dict[str, str]:
    """Return the published name of each argument whose own name hosts refuse."""
    renamed, taken = {}, set(names)
    for name in names:
        if not _ARGUMENT_NAME.fullmatch(name):
            safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("_")
            if not 0 < len(safe) <= 64 or safe in taken:
                safe = f"{safe[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
            renamed[name] = safe
            taken.add(safe)
    return renamed


def portable_schema(published: JsonObject, renamed: dict[str, str]) -> JsonObject:
    root = _portable(published)
    root["properties"] = {renamed.get(name, name): each for name, each in root["properties"].items()}
    if "required" in root:
        root["required"] = [renamed.get(name, name) for name in root["required"]]
    return root


def _portable(schema: JsonObject) -> JsonObject:
    node = dict(schema)
    for keyword in ("properties", "patternProperties", "$defs", "definitions"):
        if keyword in node:
            node[keyword] = {name: _portable(each) for name, each in node[keyword].items()}
    # Branches that were loosened may overlap, so `oneOf` becomes `anyOf`.
    if "oneOf" in node:
        node.setdefault("anyOf", node.pop("oneOf"))
    node = _with_typed_branches(node) if "type" in node and "anyOf" in node else node
    for keyword in ("allOf", "anyOf", "prefixItems"):
        if keyword in node:
            node[keyword] = [_portable(each) for each in node[keyword]]
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _portable(node["additionalProperties"])
    if isinstance(node.get("items"), dict):
        node["items"] = _without_null(_portable(node["items"]))
    if "const" in node:
        node["enum"] = [node.pop("const")]
    return _as_branches(node) if isinstance(node.get("type"), list) else _with_portable_rules(node)


def _with_typed_branches(node: JsonObject) -> JsonObject:
    """Gemini refuses `type` beside `anyOf`, so branches of single values become one list, and others take the type."""
    branches = node["anyOf"]
    rest = {keyword: value for keyword, value in node.items() if keyword != "anyOf"}
    choices = [[each["const"]] if "const" in each else each.get("enum") for each in branches]
    if all(choices):
        labels = [each.get("description") or each.get("title") for each in branches]
        notes = [f"{_listed(values)}: {label}" for values, label in zip(choices, labels, strict=True) if label]
        return _described({"enum": [value for values in choices for value in values]} | rest, "; ".join(notes))
    if node.keys() & _OF_ONE_TYPE != {"type"}:
        return node
    own = {"type": rest.pop("type")}
    return rest | {"anyOf": [each if each.keys() & {"$ref", "anyOf"} else own | each for each in branches]}


def _listed(values: Any) -> str:
    return ", ".join(msgspec.json.encode(each).decode() for each in values)


def _as_branches(node: JsonObject) -> JsonObject:
    """Turn a list of types into `anyOf`, where each branch has one type and only the rules of that type."""
    branches = []
    for name in node["type"]:
        branch = {"type": name} | {each: node[each] for each in _KEYWORDS_OF_TYPE.get(name, ()) if each in node}
        if "enum" in node:
            branch["enum"] = [each for each in node["enum"] if _has_type(each, name)]
        if branch.get("enum") != []:
            branches.append(_NULL if name == "null" else _with_portable_rules(branch))
    rest = {keyword: value for keyword, value in node.items() if keyword not in _OF_ONE_TYPE}
    if "anyOf" in rest:
        rest["allOf"] = [*rest.get("allOf", ()), {"anyOf": rest.pop("anyOf")}]
    return _one_of(branches or [{"type": node["type"][0]}], rest)


def _has_type(value: Any, name: str) -> bool:
    numbers = {"integer", "number"}
    return (own := TYPE_NAMES[type(value)]) == name or {own, name} == numbers


def _without_null(items: JsonObject) -> JsonObject:
    branches = [each for each in items.get("anyOf", ()) if each != _NULL]
    if not branches or not _OF_ONE_TYPE.isdisjoint(items):
        return items
    return _one_of(branches, {keyword: value for keyword, value in items.items() if keyword != "anyOf"})


def _one_of(branches: list[JsonObject], beside: JsonObject) -> JsonObject:
    if len(branches) > 1:
        return {"anyOf": branches} | beside
    return _described(branches[0] | beside, branches[0].get("description", "") if "description" in beside else "")


def _with_portable_rules(node: JsonObject) -> JsonObject:
    notes = []
    if "enum" in node and not all(type(each) is str and each for each in node["enum"]):
        notes.append(f"One of: {_listed(node.pop('enum'))}.")
    if _UNPORTABLE_PATTERN.search(node.get("pattern", "")):
        notes.append(f"Must match {node.pop('pattern')}")
    is_whole = node.get("type") == "integer"
    if (above := node.pop("exclusiveMinimum", None)) is not None:
        least = math.floor(above) + 1 if is_whole else above
        node["minimum"] = max(least, node.get("minimum", least))
        notes += [] if is_whole else [f"Greater than {above}."]
    if (below := node.pop("exclusiveMaximum", None)) is not None:
        most = math.ceil(below) - 1 if is_whole else below
        node["maximum"] = min(most, node.get("maximum", most))
        notes += [] if is_whole else [f"Less than {below}."]
    if node.get("type") == "object" and (undefined := set(node.get("required", ())) - set(node.get("properties", ()))):
        notes.append(f"Needs {', '.join(sorted(undefined))}.")
        if defined := [name for name in node.pop("required") if name not in undefined]:
            node["required"] = defined
    return _described(node, " ".join(notes))


def _described(node: JsonObject, note: str) -> JsonObject:
    return node | {"description": f"{node.get('description', '')} {note}".lstrip()} if note else node
