"""Follows `$ref` within one document. A reference to a file or URL is never followed."""

from typing import Any
from urllib.parse import unquote

from toolhub.contracts import JsonObject
from toolhub.wording import quoted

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
        beside = {key: value for key, value in node.items() if key != "$ref"}
        if extends(node):
            return {**beside, "allOf": [target, *beside.get("allOf", ())]}
        node = {**target, **beside} if beside and isinstance(target, dict) else target
    raise Unusable("its references lead in a circle")


def extends(reference: JsonObject) -> bool:
    """Whether a schema has rules beside its `$ref` that add to the target's, and must not replace them."""
    return "properties" in reference or "allOf" in reference or isinstance(reference.get("required"), list)


def _target(document: JsonObject, reference: Any) -> Any:
    if not isinstance(reference, str):
        raise Unusable("one of its references is not text")
    if not reference.startswith("#/"):
        raise Unusable(f"it refers to {quoted(reference)}, outside the document; bundle the document into one file")
    node: Any = document
    try:
        for part in unquote(reference).split("/")[1:]:
            node = node[int(part) if isinstance(node, list) else part.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise Unusable(f"it refers to {quoted(reference)}, which the document lacks") from None
    return node
