"""The JSON Schema that an admin writes for a tool's arguments."""

from typing import Annotated

from pydantic import AfterValidator

from toolhub.contracts import JsonObject

#: A schema that names no property may use only these keywords.
_OF_ANY_OBJECT = {"$schema", "type", "title", "description", "required", "additionalProperties", "patternProperties"}


def _of_an_object(schema: JsonObject) -> JsonObject:
    if schema.get("type", "object") != "object" or ("properties" not in schema and schema.keys() - _OF_ANY_OBJECT):
        raise ValueError('Put each argument under "properties", as in {"properties": {"id": {"type": "string"}}}')
    if not isinstance(schema.get("properties", {}), dict) or not isinstance(schema.get("required", []), list):
        raise ValueError("'properties' must be a mapping, and 'required' a list")
    return schema


InputSchema = Annotated[JsonObject, AfterValidator(_of_an_object)]
