"""Writes a tool's argument schemas in as much detail as a budget allows.

Every argument starts as an outline of its type. Details are then added while they fit, the cheapest first, so a
large object never hides the fields of a small one, at any depth.
"""

import heapq
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from toolhub.contracts import JsonObject
from toolhub.kinds.openapi import schemas
from toolhub.kinds.openapi.subtypes import with_subtypes
from toolhub.schemas.publishing import host_schema

#: About 2,000 tokens for the arguments of one tool.
BUDGET_BYTES = 8000
#: A model cannot guess names and choices, so they come first. Descriptions and limits wait as if they cost this much.
_LATER = 1000
_SHORT_DESCRIPTION, _LONG_DESCRIPTION = 100, 240
#: About what a field costs beside its name.
_FIELD_BYTES = 20
_MAX_DEPTH = 30
#: A schema that is too large for hosts is fitted again this often, each time aiming this many bytes below the budget.
_REFITS, _REFIT_MARGIN = 3, 200
#: Outlines that one detail may hold, and that one tool may try. They end an expansion that could never fit.
_OUTLINES_IN_A_DETAIL = 800
_OUTLINES_IN_ALL = 20_000
_FILE_NOTE = "The content as text, or as a URL of the form data:image/png;name=photo.png;base64,..."


class _TooLarge(Exception):
    pass


@dataclass(frozen=True)
class _Detail:
    """What `write` returns can be added to `node`. A detail of lower rank is tried earlier."""

    rank: int
    node: JsonObject
    write: Callable[[], JsonObject]


def fitted(document: JsonObject, arguments: Mapping[str, Any]) -> JsonObject:
    """Return each argument's schema. Names and types are always there, even where they exceed the budget."""
    budget = BUDGET_BYTES
    written = _Fitting(document, budget).fit(arguments)
    # Hosts get a rewritten schema, in which a list of types or of numbers takes more room.
    for _ in range(_REFITS):
        if (size := _size(host_schema({"properties": written}))) <= BUDGET_BYTES:
            break
        budget = min(budget, _size(written)) * BUDGET_BYTES // size - _REFIT_MARGIN
        written = _Fitting(document, budget).fit(arguments)
    return written


class _Fitting:
    def __init__(self, document: JsonObject, budget: int) -> None:
        self._document = document
        self._budget = budget
        #: The details that become possible if the one being written is kept.
        self._offered: list[_Detail] = []
        self._unions: list[JsonObject] = []
        self._outlines = self._outlines_before = 0

    def fit(self, arguments: Mapping[str, Any]) -> JsonObject:
        written = {name: _bare(schemas.merged(self._document, each)) for name, each in arguments.items()}
        room, order = self._budget - _size(written), itertools.count()
        queue = [
            (0, next(order), _Detail(0, written[name], partial(self._structure, written[name], each, 0, ())))
            for name, each in arguments.items()
        ]
        while queue and self._outlines < _OUTLINES_IN_ALL:
            detail = heapq.heappop(queue)[2]
            self._offered, self._outlines_before = [], self._outlines
            try:
                added = detail.write()
            except _TooLarge:
                continue
            cost = _size(added) - _size({name: detail.node[name] for name in added if name in detail.node})
            if (cost := cost + bool(added)) <= room:
                room -= cost
                detail.node.update(added)
                for each in self._offered:
                    heapq.heappush(queue, (each.rank, next(order), each))
        for node in self._unions:
            if branches := node.get("anyOf"):
                node["anyOf"] = list({msgspec.json.encode(each): each for each in branches}.values())
        return written

    def _outline(self, given: Any, rank: int, above: tuple[Any, ...]) -> JsonObject:
        node = _bare(schemas.merged(self._document, given))
        node.update(self._structure(node, given, rank, above))
        return node

    def _structure(self, node: JsonObject, given: Any, rank: int, above: tuple[Any, ...]) -> JsonObject:
        """Return the outlines of a schema's items and branches, and offer the rest of it as details."""
        self._outlines += 1
        if self._outlines - self._outlines_before > _OUTLINES_IN_A_DETAIL:
            raise _TooLarge
        schema = with_subtypes(self._document, given)
        self._offer_rules(node, schema, rank, is_argument=not above)
        # A recursive schema is expanded only once.
        identity = schemas.identity_of(given)
        if identity in above or len(above) > _MAX_DEPTH:
            return {}
        above = (*above, identity)
        structure: JsonObject = {}
        if isinstance(schema.get("items"), dict) and "prefixItems" not in schema:
            structure["items"] = self._outline(schema["items"], rank, above)
        # Branches that were cut short may overlap, so `oneOf` becomes `anyOf`.
        branches = schemas.listed(schema.get("oneOf") or schema.get("anyOf"))
        if branches and "enum" not in schema:
            # A choice is of use only when all its branches are shown, so each waits for the cost of the others too.
            costs = [_cost_of_fields(schemas.merged(self._document, each)) for each in branches]
            structure["anyOf"] = [
                self._outline(each, rank + sum(costs) - cost, above) for each, cost in zip(branches, costs, strict=True)
            ]
            structure["anyOf"] += [{"type": "null"}] if schemas.is_nullable(schema) else []
            self._unions.append(node)
        if schemas.properties_of(schema) or isinstance(schema.get("additionalProperties"), dict):
            rank += _cost_of_fields(schema)
            self._offered.append(_Detail(rank, node, partial(self._fields, schema, rank, above)))
        return structure

    def _offer_rules(self, node: JsonObject, schema: JsonObject, rank: int, *, is_argument: bool) -> None:
        rules = {name: each for name, each in schemas.own_rules(schema).items() if name != "type"}
        if is_argument:
            self._offered.append(_Detail(_size(rules) // 4, node, rules.copy))
            self._offered.append(_Detail(_LATER, node, partial(_description, schema, _SHORT_DESCRIPTION)))
            self._offered.append(_Detail(2 * _LATER, node, partial(_description, schema, _LONG_DESCRIPTION)))
            return
        self._offered.append(_Detail(rank + _size(rules) + _LATER * ("enum" not in rules), node, rules.copy))
        self._offered.append(_Detail(rank + 2 * _LATER, node, partial(_description, schema, _SHORT_DESCRIPTION)))

    def _fields(self, schema: JsonObject, rank: int, above: tuple[Any, ...]) -> JsonObject:
        fields: JsonObject = {}
        if properties := schemas.writable_properties(self._document, schema):
            fields["properties"] = {name: self._outline(each, rank, above) for name, each in properties.items()}
        if required := [name for name in dict.fromkeys(schemas.required_of(schema)) if name in properties]:
            fields["required"] = required
        others = schema.get("additionalProperties")
        if isinstance(others, dict) and "patternProperties" not in schema:
            fields["additionalProperties"] = self._outline(others, rank, above)
        return fields


def _cost_of_fields(schema: JsonObject) -> int:
    return sum(len(name) + _FIELD_BYTES for name in schemas.properties_of(schema))


def _bare(schema: JsonObject) -> JsonObject:
    return schemas.type_of(schema) | ({"description": _FILE_NOTE} if schemas.is_file(schema) else {})


def _description(schema: JsonObject, characters: int) -> JsonObject:
    text = schemas.shortened(schema.get("description") or schema.get("title"), characters)
    return {"description": f"{text} {_FILE_NOTE}" if schemas.is_file(schema) else text} if text else {}


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))
