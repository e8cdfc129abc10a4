"""Adds the fields of a discriminator's subtypes to their base schema, which does not name them itself."""

import contextlib
from collections import defaultdict
from typing import Any
from urllib.parse import quote

from toolhub.contracts import JsonObject
from toolhub.kinds.openapi import schemas
from toolhub.kinds.openapi.linking import is_reference
from toolhub.kinds.openapi.references import Unusable, followed

#: The document keeps each base schema's subtypes under this key, so that they are looked for only once.
_HEIRS = "x-toolhub-heirs"
_MAX_SUBTYPES = 200


class _Heirs:
    """The named schemas that extend each schema, directly or not, with their references."""

    def __init__(self) -> None:
        # Each schema is held beside its heirs, so that its id cannot pass to another object.
        self._by_id: dict[int, tuple[JsonObject, dict[str, str]]] = {}

    def of(self, schema: JsonObject) -> dict[str, str]:
        return self._by_id.setdefault(id(schema), (schema, {}))[1]


def with_subtypes(document: JsonObject, given: Any) -> JsonObject:
    """Return the merged schema. That of a base type also has every subtype's fields, none of them required."""
    schema = schemas.merged(document, given)
    if "discriminator" not in schema or schema.get("oneOf") or schema.get("anyOf"):
        return schema
    own = schemas.properties_of(schema)
    discriminator = schema["discriminator"]
    field = discriminator.get("propertyName") if isinstance(discriminator, dict) else discriminator
    subtypes = _subtypes(document, _without_wrapper(given))
    if not subtypes or not isinstance(field, str):
        return schema
    added: dict[str, dict[str, Any]] = defaultdict(dict)
    for value, subtype in subtypes.items():
        for name, each in schemas.writable_properties(document, subtype).items():
            if name not in own and name != field:
                added[name][value] = each
    properties = {field: {"type": "string"}} | own
    properties[field] = _noted(document, properties[field], f"Chooses the other fields: {', '.join(subtypes)}.")
    for name, by_value in added.items():
        forms = list(by_value.values())
        either = forms[0] if all(each == forms[0] for each in forms) else {"anyOf": forms}
        properties[name] = _noted(document, either, f"For {field} {', '.join(by_value)}.")
    return {**schema, "properties": properties}


def _noted(document: JsonObject, schema: Any, note: str) -> JsonObject:
    description = schemas.merged(document, schema).get("description")
    return {**(schema if isinstance(schema, dict) else {}), "description": f"{note} {description or ''}"}


def _without_wrapper(given: Any) -> Any:
    """OpenAPI 3.0 can describe a reference only by wrapping it in `allOf`."""
    parts = given.get("allOf") if isinstance(given, dict) else None
    is_wrapper = (
        isinstance(parts, list) and len(parts) == 1 and given.keys().isdisjoint(("properties", "discriminator"))
    )
    return parts[0] if parts and is_wrapper else given


def _subtypes(document: JsonObject, given: Any) -> dict[str, JsonObject]:
    """Return the merged subtypes of a schema, by the value that chooses each."""
    base = _named_schema(document, given)
    found = dict(_heirs(document).of(base))
    discriminator = base.get("discriminator")
    mapping = discriminator.get("mapping") if isinstance(discriminator, dict) else None
    mapping = mapping if isinstance(mapping, dict) else {}
    for value, target in mapping.items():
        reference = target if is_reference(target) else f"#/components/schemas/{target}"
        found = {name: each for name, each in found.items() if each != reference or name in mapping}
        found[value] = reference
    subtypes = {}
    for value, reference in list(found.items())[:_MAX_SUBTYPES]:
        with contextlib.suppress(Unusable):
            subtypes[value] = schemas.merged(document, {"$ref": reference})
    return subtypes


def _named_schema(document: JsonObject, node: Any) -> JsonObject:
    """Return the very object that a reference names, whatever stands beside the reference."""
    return followed(document, {"$ref": node["$ref"]} if isinstance(node, dict) and "$ref" in node else node)


def _heirs(document: JsonObject) -> _Heirs:
    if not isinstance(heirs := document.get(_HEIRS), _Heirs):
        heirs = document[_HEIRS] = _Heirs()
        place = "#/definitions" if "swagger" in document else "#/components/schemas"
        named: JsonObject = {}
        with contextlib.suppress(Unusable):
            named = followed(document, {"$ref": place})
        for name, schema in named.items():
            with contextlib.suppress(Unusable):
                for parent in _parents(document, schema):
                    heirs.of(parent)[name] = f"{place}/{quote(name.replace('~', '~0').replace('/', '~1'))}"
    return heirs


def _parents(document: JsonObject, schema: Any) -> list[JsonObject]:
    family = [followed(document, schema)]
    for member in family:
        for part in schemas.listed(member.get("allOf")):
            parent = _named_schema(document, part)
            if len(family) < _MAX_SUBTYPES and all(parent is not each for each in family):
                family.append(parent)
    return family[1:]
