"""Converts between JSON values and the text in which PostgreSQL takes and gives them."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
from psycopg import postgres
from psycopg.adapt import AdaptersMap, Transformer
from psycopg.pq import Format

from toolhub.kinds.sql.sessions import whole

#: A reader converts a column's text to its value.
Reader = Callable[[bytes], Any]

_TYPES = postgres.types
JSON_TYPES = (_TYPES["json"].oid, _TYPES["jsonb"].oid)


def _number(text: bytes) -> Decimal | str:
    number = Decimal(text.decode())
    return number if number.is_finite() else text.decode()


def readers() -> dict[int, Reader]:
    """Return readers for the types that JSON can hold exactly. The others stay as the server writes them.

    The readers of arrays have a buffer, so each connection needs its own.
    """
    loaders = Transformer(AdaptersMap(postgres.adapters))
    arrays = [_TYPES[name].array_oid for name in ("int2", "int4", "int8", "text", "varchar", "name")]
    return {
        **{_TYPES[name].oid: int for name in ("int2", "int4", "int8", "oid")},
        **{_TYPES[name].oid: float for name in ("float4", "float8")},
        **{oid: loaders.get_loader(oid, Format.TEXT).load for oid in arrays},
        **dict.fromkeys(JSON_TYPES, lambda text: msgspec.Raw(text.decode())),
        _TYPES["bool"].oid: b"t".__eq__,
        _TYPES["numeric"].oid: _number,
    }


def as_text(value: Any) -> str:
    """Write an argument for a parameter that is not an array."""
    return value if type(value) is str else msgspec.json.encode(value).decode()


def as_array(values: list[Any], *, of_json: bool) -> str:
    """Write an array. A list within it is a further dimension, unless the elements are JSON."""
    return "{" + ",".join(_as_element(each, of_json) for each in values) + "}"


def _as_element(value: Any, of_json: bool) -> str:
    if value is None:
        return "NULL"
    if type(value) is list and not of_json:
        return as_array(value, of_json=False)
    return '"' + as_text(whole(value)).replace("\\", "\\\\").replace('"', '\\"') + '"'
