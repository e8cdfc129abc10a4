"""The arguments that a grant fixes, at any depth: how they join a caller's, and how they stay out of its sight."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from toolhub.schemas.publishing import always_required, published_schema
from toolhub.schemas.shapes import JsonObject, Shape
from toolhub.wording import quoted, skeleton

Place = tuple[str | int, ...]


class FixedArguments:
    """Fixed values under a schema. An object is fixed in part when the schema names properties that it leaves out."""

    def __init__(self, shape: Shape, values: Mapping[str, Any]) -> None:
        self._shape = shape
        #: The values that the caller has no say in.
        self.whole: JsonObject = {}
        #: The objects of which the caller gives the rest.
        self.partial: dict[str, FixedArguments] = {}
        for name, value in values.items():
            inner = shape.properties.get(name) if type(value) is dict and value else None
            part = FixedArguments(inner, value) if inner else None
            if part and part.open_names:
                self.partial[name] = part
            else:
                self.whole[name] = value

    @property
    def open_names(self) -> list[str]:
        return [name for name in self._shape.properties if name not in self.whole]

    def added_to(self, arguments: JsonObject) -> JsonObject:
        """Return a copy of a caller's arguments, which `check_parts` has passed, with the fixed values."""
        joined = arguments | self.whole
        for name, part in self.partial.items():
            joined[name] = part.added_to(arguments.get(name) or {})
        return joined

    def removed_from(self, arguments: JsonObject) -> JsonObject:
        return {
            name: self.partial[name].removed_from(value) if name in self.partial else value
            for name, value in arguments.items()
            if name not in self.whole
        }

    def check_parts(self, arguments: JsonObject, prefix: str = "") -> None:
        """Raise ValueError if a partly fixed object holds anything that could stand in for a fixed value."""
        for name, part in self.partial.items():
            given = arguments.get(name)
            if given is None:
                continue
            takes = ", ".join(part.open_names[:50])
            if type(given) is not dict:
                raise ValueError(f"The argument {quoted(prefix + name)} must be an object. It takes: {takes}.")
            for key in given:
                if not part.takes(key):
                    raise ValueError(f"Unknown argument {quoted(f'{prefix}{name}.{key}')}. It takes: {takes}.")
            part.check_parts(given, f"{prefix}{name}.")

    def takes(self, name: str) -> bool:
        if name in self._shape.properties:
            return name not in self.whole
        fixed = map(skeleton, (*self.whole, *self.partial))
        return self._shape.other_properties is not None and skeleton(name) not in fixed

    def is_partial(self, place: Sequence[str | int]) -> bool:
        """Tell whether the value at this place holds both fixed values and the caller's."""
        if not place:
            return bool(self.whole or self.partial)
        part = self.partial.get(str(place[0]))
        return part is not None and part.is_partial(place[1:])

    def is_fixed(self, place: Sequence[str | int]) -> bool:
        if not place:
            return False
        part = self.partial.get(str(place[0]))
        return part.is_fixed(place[1:]) if part else place[0] in self.whole

    def without_values(self, message: str, place: Sequence[str | int]) -> str:
        """Return a validator's message about this place, without the fixed values that it may quote."""
        if self.is_fixed(place):
            return "the tool no longer takes the value that an admin has fixed"
        return re.sub(r"\{.*\}", "the value", message, flags=re.DOTALL) if self.is_partial(place) else message

    def hidden_in(self, schema: JsonObject) -> JsonObject:
        """Return a schema to publish, without the fixed parts of objects. It keeps the wholly fixed arguments."""
        published = published_schema(schema)
        return _without_unused_definitions(self.narrowed(published, published))

    def narrowed(self, node: JsonObject, root: JsonObject) -> JsonObject:
        properties, required = dict(node["properties"]), dict.fromkeys(node.get("required", ()))
        for name in self.partial.keys() & properties.keys():
            part = self.partial[name]
            properties[name] = part.narrowed(_written_out(properties[name], root, part.whole), root)
            # The object is always sent, so the caller needs to give it exactly when it must add something.
            if "required" in properties[name]:
                required[name] = None
            else:
                required.pop(name, None)
        rest = {keyword: value for keyword, value in node.items() if keyword != "required"}
        return rest | {"properties": properties} | ({"required": list(required)} if required else {})


def _written_out(schema: JsonObject, root: JsonObject, hidden: JsonObject) -> JsonObject:
    """Return an object's schema without references or branches at its top, since other arguments may share those."""
    shape = Shape(schema, root)
    forms = {
        name: [form or {} for form in some if form is not True] or [{}] for name, some in shape.property_schemas.items()
    }
    branches = [part for part in shape.parts if part.get("type") != "null"]
    # An optional object is a choice between itself and null, and null requires nothing.
    choices = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    needed = always_required(schema | {"anyOf": choices}, root, {})
    return {
        "type": "object",
        **next(({"description": part["description"]} for part in branches if "description" in part), {}),
        "properties": {
            name: some[0] if len(some) == 1 else {"anyOf": some} for name, some in forms.items() if name not in hidden
        },
        "required": [name for name in needed if name not in hidden],
    }


def _without_unused_definitions(schema: JsonObject) -> JsonObject:
    """Drop the definitions that nothing refers to any more, since they would still name the fixed properties."""
    kept = {keyword: value for keyword, value in schema.items() if keyword not in ("$defs", "definitions")}
    waiting = [dict(kept)]
    while waiting:
        for reference in re.findall(r'"\$ref":"(#/[^"]*)"', msgspec.json.encode(waiting.pop()).decode()):
            section, name = f"{reference}/".split("/")[1:3]
            if name not in schema.get(section, {}):
                # The name is escaped in some way, so it is safer to keep them all.
                return schema
            if name not in kept.setdefault(section, {}):
                kept[section][name] = schema[section][name]
                waiting.append(schema[section][name])
    return kept


def lost_places(schema: JsonObject, values: Mapping[str, Any]) -> list[Place]:
    """Return the places of the fixed values that the schema does not name, as after a source renames an argument."""
    shape = Shape(schema, schema)
    return list(_lost_properties(shape, values, ())) if values else []


def _lost_properties(shape: Shape, values: Mapping[str, Any], place: Place) -> Iterator[Place]:
    for name, value in values.items():
        if name in shape.properties:
            yield from _lost_within(shape.properties[name], value, (*place, name))
        else:
            yield (*place, name)


def _lost_within(shape: Shape, value: Any, place: Place) -> Iterator[Place]:
    if type(value) is dict and shape.properties:
        yield from _lost_properties(shape, value, place)
    elif type(value) is dict and "object" not in shape.types:
        yield place
    elif type(value) is list and shape.items and any(any(_lost_within(shape.items, each, place)) for each in value):
        # A list is fixed as a whole, so it is lost as a whole.
        yield place


def split(values: Mapping[str, Any], places: Sequence[Place]) -> tuple[JsonObject, JsonObject]:
    """Return the values outside these places, and those at them."""
    outside: JsonObject = {}
    inside: JsonObject = {}
    for name, value in values.items():
        below = [place[1:] for place in places if place[0] == name]
        if () in below:
            inside[name] = value
        elif below and type(value) is dict and value:
            for side, part in zip((outside, inside), split(value, below), strict=True):
                if part:
                    side[name] = part
        else:
            outside[name] = value
    return outside, inside


def merged(first: Mapping[str, Any], second: Mapping[str, Any]) -> JsonObject:
    """Join what `split` has parted."""
    both = [name for name in first if type(first[name]) is dict and type(second.get(name)) is dict]
    return {**second, **first} | {name: merged(first[name], second[name]) for name in both}


def places_of(values: Mapping[str, Any]) -> list[Place]:
    """Return the place of each fixed value, looking into objects."""
    return [
        (name, *below)
        for name, value in values.items()
        for below in (places_of(value) if type(value) is dict and value else [()])
    ]


def dotted(place: Place) -> str:
    return ".".join(map(str, place))
