"""Describes a caller's tools for a search among them."""

import functools

import msgspec

from toolhub.runtime.access import Caller
from toolhub.schemas.shapes import Shape
from toolhub.runtime.snapshots import Offer
from toolhub.contracts import JsonObject, ToolCard

#: A parameter's description counts only this far, or the shared ones of a large API would drown each tool's own words.
_PARAMETER_WORDS = 12


def cards_of(caller: Caller) -> list[ToolCard]:
    return [
        ToolCard(offer.name, offer.description, offer.examples, _text(offer), functools.partial(_described, offer))
        for offer in caller.offers()
    ]


def _text(offer: Offer) -> str:
    schema = offer.spec.input_schema
    parts = [offer.name, offer.spec.title, offer.description, *offer.spec.tags, *offer.examples]
    for name, (first, *_) in Shape(schema, schema).property_schemas.items():
        if name not in offer.fixed_arguments:
            description = first.get("description", "") if isinstance(first, dict) else ""
            parts += [name, *description.split(None, _PARAMETER_WORDS)[:_PARAMETER_WORDS]]
    return " ".join(parts)


def _described(offer: Offer) -> JsonObject:
    schema = msgspec.json.decode(offer.declaration)["inputSchema"]
    return {"name": offer.name, "description": offer.description, "input_schema": schema, "read_only": offer.read_only}
