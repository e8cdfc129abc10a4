"""Writes a pydantic model as a JSON Schema in which its marks survive."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic import BaseModel

from toolhub.contracts import Config, JsonObject, Mark
from toolhub.guards.secrets.references import named_value_fields
from toolhub.services.actors import Actor

#: Text of several lines, which may come from a file.
LONG_TEXT = "x-long-text"
#: A list of names that are ticked.
TICKS = "x-ticks"
#: A map in which each value may be a secret.
SECRET_VALUES = "x-secret-values"
#: An object's `main_fields`.
MAIN_FIELDS = "x-main-fields"
_KEYWORDS = {Mark.TOOL_CHOICE: TICKS, Mark.SECRET: "writeOnly", Mark.LONG_TEXT: LONG_TEXT}


def settable(model: type[BaseModel], actor: Actor) -> list[str]:
    barred = () if actor.platform else (Mark.PLATFORM_ONLY, Mark.HOST_PATH)
    return [name for name, info in model.model_fields.items() if not any(mark in info.metadata for mark in barred)]


def schema_of(model: type[BaseModel], names: Iterable[str]) -> JsonObject:
    """Return a model's schema with only these fields. The required ones and the URL come first."""
    schema = _marked_schema(model)
    keys = [model.model_fields[name].alias or name for name in names]
    keys.sort(key=lambda key: (key not in schema.get("required", ()), key != "url"))
    properties = {key: schema["properties"][key] for key in keys if key in schema["properties"]}
    return schema | {"properties": properties, "required": [key for key in schema.get("required", ()) if key in keys]}


@functools.cache
def _marked_schema(model: type[BaseModel]) -> JsonObject:
    schema = model.model_json_schema()
    for each in _models_in(model, set()):
        own = schema if each is model else schema["$defs"].get(each.__name__, {})
        own[MAIN_FIELDS] = getattr(each, "main_fields", {})
        properties = own.get("properties", {})
        for name in named_value_fields(each) if issubclass(each, Config) else ():
            properties.get(name, {})[SECRET_VALUES] = True
        for name, info in each.model_fields.items():
            marks = {keyword: True for mark, keyword in _KEYWORDS.items() if mark in info.metadata}
            properties.get(info.alias or name, {}).update(marks)
    return schema


def _models_in(annotation: Any, seen: set[type]) -> Iterator[type[BaseModel]]:
    inner = get_args(annotation)
    if not inner and isinstance(annotation, type) and issubclass(annotation, BaseModel) and annotation not in seen:
        seen.add(annotation)
        yield annotation
        inner = tuple(info.annotation for info in annotation.model_fields.values())
    for each in inner:
        yield from _models_in(each, seen)
