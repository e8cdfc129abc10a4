"""Follows `$ref` within a document and the files that were read with it."""

from typing import Any
from urllib.parse import unquote

from toolhub.contracts import JsonObject
from toolhub.wording import quoted

#: Under this key, a document holds its other files by name. A file that cannot be used is an Unusable.
FILES = "x-toolhub-files"
_MAX_HOPS = 20


class Unusable(Exception):
    """An operation cannot become a tool. The message continues "It was skipped because"."""


def followed(document: JsonObject, node: Any) -> JsonObject:
    """Return the object that a node stands for, with what is written beside each `$ref` on top."""
    for _ in range(_MAX_HOPS):
        if not isinstance(node, dict):
            return {}
        if "$ref" not in node:
            return node
        target = _target(document, node["$ref"])
        if not isinstance(target, dict | bool):
            raise Unusable(f"it refers to {_shown(node['$ref'])}, which is not a mapping")
        beside = {key: value for key, value in node.items() if key != "$ref"}
        if extends(node):
            return {**beside, "allOf": [target, *beside.get("allOf", ())]}
        node = {**target, **beside} if beside and isinstance(target, dict) else target
    raise Unusable("its references lead in a circle")


def extends(reference: JsonObject) -> bool:
    """Whether a schema has rules beside its `$ref` that add to the target's, and must not replace them."""
    return "properties" in reference or "allOf" in reference or isinstance(reference.get("required"), list)


def _target(document: JsonObject, reference: Any, hops: int = 0) -> Any:
    if not isinstance(reference, str):
        raise Unusable("one of its references is not text")
    if hops > _MAX_HOPS:
        raise Unusable("its references lead in a circle")
    name, _, pointer = reference.partition("#")
    if name and name not in document.get(FILES, ()):
        raise Unusable(f"it refers to {_shown(reference)}, outside the document and its own folder or origin")
    node: Any = document[FILES][name] if name else document
    if isinstance(node, Unusable):
        raise Unusable(f"it refers to {_shown(name)}, which {node}")
    try:
        if not (pointer.startswith("/") or (name and not pointer)):
            raise LookupError
        for part in unquote(pointer).split("/")[1:]:
            key = int(part) if isinstance(node, list) else part.replace("~1", "/").replace("~0", "~")
            # A whole section, such as the schemas, may be in a file of its own.
            if isinstance(node, dict) and key not in node and "$ref" in node:
                node = _target(document, node["$ref"], hops + 1)
            node = node[key]
    except (LookupError, TypeError, ValueError):
        raise Unusable(f"it refers to {_shown(reference)}, which the document lacks") from None
    return node


def _shown(reference: str) -> str:
    return quoted(reference.removesuffix("#"), 200)
