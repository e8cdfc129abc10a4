"""Reads a request's body."""

import codecs
from collections.abc import Mapping
from typing import IO, Any

import msgspec
from rest_framework.exceptions import APIException, ParseError
from rest_framework.parsers import BaseParser

from toolhub.contracts import JsonObject
from toolhub.formats.documents import MAX_DEPTH

MAX_BODY_BYTES = 16 * 2**20


class TooLarge(APIException):
    status_code = 413
    default_detail = f"The body is larger than {MAX_BODY_BYTES // 2**20} MB."


class JsonParser(BaseParser):
    """Unlike the standard library, msgspec refuses NaN and half surrogate pairs, which no database stores."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> JsonObject:
        content = stream.read(MAX_BODY_BYTES + 1)
        if len(content) > MAX_BODY_BYTES:
            raise TooLarge
        try:
            data = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=JsonObject)
        except (ValueError, RecursionError) as error:
            raise ParseError(f"The body must be a JSON object in UTF-8. {error}.") from None
        _refuse_deep_nesting(data)
        return data


def _refuse_deep_nesting(data: JsonObject) -> None:
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        inside = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            return
    raise ParseError(f"Values are nested more than {MAX_DEPTH} deep.")
