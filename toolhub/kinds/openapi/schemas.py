"""Rewrites a document's schemas as plain JSON Schema 2020-12, small enough for a model.

The result never refuses a value that the document allows. What it leaves out, the service checks.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jsonschema_rs
import msgspec

from toolhub.contracts import JsonObject
from toolhub.kinds.openapi.references import Unusable, extends, followed

#: About 2,000 tokens for the arguments of one tool.
BUDGET_BYTES = 8000
#: These are tried in turn while they fit. Each is the levels of nested objects, and the characters of a description.
_DETAIL = tuple((depth, 240) for depth in range(9))
_FALLBACK_DETAILS = ((0, 100), (0, 0), (-1, 0))
_NESTED_DESCRIPTION = 100
_MAX_LITERAL_BYTES = 2000
_MAX_PARTS = 200
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_FILE_NOTE = "The content as text, or as a URL of the form data:image/png;base64,..."


class _TooLarge(Exception):
    pass


def shortened(given: Any, limit: int) -> str:
    """Return on one line, and cut after a sentence where one ends in reach."""
    text = " ".join(given[: 4 * limit].replace("\0", "").split()) if isinstance(given, str) else ""
    if len(text) <= limit:
        return text
    end = text.rfind(". ", 0, limit)
    return text[: end + 1] if end > limit // 4 else text[:limit].rsplit(" ", 1)[0] + "…"


def merged(document: JsonObject, schema: Any) -> JsonObject:
    """Return one schema with its references followed and its `allOf` folded in."""
    parts = [followed(document, schema)]
    if "allOf" not in parts[0]:
        return parts[0]
    seen = {_identity(schema)}
    whole: JsonObject = {}
    properties: JsonObject = {}
    for part in parts:
        for each in _listed(part.get("allOf")):
            if (identity := _identity(each)) not in seen:
                seen.add(identity)
                parts.append(followed(document, each))
        if len(parts) > _MAX_PARTS:
            raise Unusable(f"one of its schemas is made of more than {_MAX_PARTS} others")
        for name, each in properties_of(part).items():
            properties[name] = {"allOf": [each, properties[name]]} if name in properties else each
        whole = {**part, **whole, "required": [*whole.get("required", ()), *required_of(part)]}
    del whole["allOf"]
    if whole.get("additionalProperties") is False:
        del whole["additionalProperties"]
    return {**whole, "properties": properties} if properties else whole


def properties_of(schema: JsonObject) -> JsonObject:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_of(schema: JsonObject) -> list[str]:
    return [name for name in _listed(schema.get("required")) if isinstance(name, str)]


def writable_properties(document: JsonObject, schema: JsonObject) -> JsonObject:
    """Return the properties that belong in a request."""
    return {name: each for name, each in properties_of(schema).items() if not merged(document, each).get("readOnly")}


def is_file(schema: JsonObject) -> bool:
    binary = schema.get("format") == "binary" or ("contentMediaType" in schema and "contentEncoding" not in schema)
    return binary or schema.get("type") == "file"


def fitted(document: JsonObject, arguments: Mapping[str, Any]) -> JsonObject:
    """Return each argument's schema, in as much detail as the budget allows for all of them."""

    def attempt(depth: int, characters: int) -> JsonObject | None:
        rewriter = _Rewriter(document, room=BUDGET_BYTES // 10 + len(arguments))
        try:
            schemas = {name: rewriter.rewrite(each, depth, characters, ()) for name, each in arguments.items()}
        except _TooLarge:
            return None
        return schemas if depth < 0 or len(msgspec.json.encode(schemas)) <= BUDGET_BYTES else None

    best = None
    for detail in _DETAIL:
        deeper = attempt(*detail)
        if deeper is None or deeper == best:
            break
        best = deeper
    for detail in _FALLBACK_DETAILS:
        best = attempt(*detail) if best is None else best
    return best or {}


@dataclass
class _Rewriter:
    document: JsonObject
    #: The number of schemas that may still be written. It ends an expansion that could never fit.
    room: int

    def rewrite(self, given: Any, depth: int, characters: int, above: tuple[Any, ...]) -> JsonObject:
        self.room -= 1
        if self.room < 0:
            raise _TooLarge
        schema = merged(self.document, given)
        result = _own_rules(schema) if depth >= 0 else _type_of(schema)
        description = shortened(schema.get("description") or schema.get("title"), characters)
        if description := f"{description} {_FILE_NOTE}".lstrip() if is_file(schema) else description:
            result["description"] = description
        # A recursive schema is expanded only once.
        identity = _identity(given)
        if depth < 0 or identity in above or len(above) > 30:
            return result
        inner = functools.partial(
            self.rewrite, characters=min(characters, _NESTED_DESCRIPTION), above=(*above, identity)
        )
        if isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
            result["items"] = inner(schema["items"], depth)
        # Branches that were cut short may overlap, so `oneOf` becomes `anyOf`.
        if branches := [inner(each, depth) for each in _listed(schema.get("oneOf") or schema.get("anyOf"))]:
            branches += [{"type": "null"}] if _is_nullable(schema) else []
            result["anyOf"] = [each for i, each in enumerate(branches) if each not in branches[:i]]
        if depth > 0:
            if properties := writable_properties(self.document, schema):
                result["properties"] = {name: inner(each, depth - 1) for name, each in properties.items()}
            if required := [name for name in dict.fromkeys(required_of(schema)) if name in properties]:
                result["required"] = required
            others = schema.get("additionalProperties")
            if isinstance(others, dict) and "patternProperties" not in schema:
                result["additionalProperties"] = inner(others, depth - 1)
        return result


def _identity(schema: Any) -> str | int:
    return str(schema["$ref"]) if isinstance(schema, dict) and "$ref" in schema and not extends(schema) else id(schema)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _is_nullable(schema: JsonObject) -> bool:
    return schema.get("nullable") is True or schema.get("x-nullable") is True


def _type_of(schema: JsonObject) -> JsonObject:
    named = schema.get("type")
    types = [each for each in _TYPES if each == named or each in _listed(named)]
    if is_file(schema):
        types = ["string"]
    elif schema.get("format") == "int-or-string":
        types = ["string", "integer"]
    if types and _is_nullable(schema) and "null" not in types:
        types.append("null")
    return {"type": types[0] if len(types) == 1 else types} if types else {}


def _own_rules(schema: JsonObject) -> JsonObject:
    rules = _type_of(schema)
    if is_file(schema):
        return rules
    choices = [schema["const"]] if "const" in schema else _listed(schema.get("enum"))
    if rules.get("type") in ("string", ["string", "null"]):
        # YAML reads an unquoted 1 or true as a number or boolean, although text was meant.
        choices = [msgspec.json.encode(each).decode() if isinstance(each, int | float) else each for each in choices]
    if choices and _is_small(choices) and rules.get("type") != "array":
        nullable = _is_nullable(schema) or "null" in _listed(rules.get("type"))
        rules["enum"] = [*choices, None] if nullable and None not in choices else choices
    if schema.get("default") is not None and _is_small(schema["default"]):
        rules["default"] = schema["default"]
    if isinstance(schema.get("format"), str):
        rules["format"] = schema["format"][:40]
    if isinstance(schema.get("pattern"), str) and _is_usable_pattern(schema["pattern"]):
        rules["pattern"] = schema["pattern"]
    rules |= {name: schema[name] for name in _COUNTS if type(schema.get(name)) is int and 0 <= schema[name] < 2**53}
    for inclusive, exclusive in _BOUNDS.items():
        if _is_number(schema.get(exclusive)):
            rules[exclusive] = schema[exclusive]
        if _is_number(schema.get(inclusive)):
            rules[exclusive if schema.get(exclusive) is True else inclusive] = schema[inclusive]
    return rules


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63


def _is_small(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    flat = all(each is None or isinstance(each, str | bool) or _is_number(each) for each in items)
    return flat and len(items) < _MAX_LITERAL_BYTES and len(msgspec.json.encode(value)) <= _MAX_LITERAL_BYTES


@functools.lru_cache(maxsize=1024)
def _is_usable_pattern(pattern: str) -> bool:
    """Tell whether a pattern compiles. Documents hold patterns in every language's dialect, some between slashes."""
    if len(pattern) > 300 or pattern.startswith("/^"):
        return False
    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True
