"""Writes one argument as text, in the styles of OpenAPI, so that it stays one value."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import msgspec

from toolhub.contracts import ToolError
from toolhub.kinds.http.routes import Parameter
from toolhub.wording import quoted

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def text_of(value: Any) -> str:
    return value if type(value) is str else msgspec.json.encode(value).decode()


def escaped(value: Any) -> str:
    text = text_of(value)
    return text if text.isascii() and text.isalnum() else quote(text, safe="")


def in_path(parameter: Parameter, value: Any) -> str:
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" for name, text in pairs(parameter, value))
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(_items(parameter, value, escaped))
    if parameter.style in _DELIMITERS and isinstance(value, list):
        return escaped(in_header(parameter, value))
    return ",".join(_items(parameter, value, escaped))


def in_header(parameter: Parameter, value: Any) -> str:
    items = _items(parameter, value, text_of)
    if parameter.style == "json" or not isinstance(value, list | dict):
        return items[0]
    return _joined(parameter, items, _DELIMITERS.get(parameter.style, ","))


def pairs(parameter: Parameter, value: Any) -> list[tuple[str, str]]:
    """Return percent-encoded names and values, for a query, a form or cookies."""
    name = escaped(parameter.name)
    if parameter.style == "json":
        return [(name, escaped(msgspec.json.encode(value).decode()))]
    if not isinstance(value, list | dict):
        return [(name, escaped(value))]
    if parameter.style == "deepObject":
        return [(escaped(key), escaped(each)) for key, each in _leaves(parameter.name, value)]
    if parameter.explode and isinstance(value, dict):
        return [(escaped(key), escaped(each)) for key, each in value.items() if each is not None]
    if parameter.explode:
        return [(name, escaped(each)) for each in value if each is not None]
    if delimiter := _DELIMITERS.get(parameter.style):
        return [(name, escaped(_joined(parameter, _items(parameter, value, text_of), delimiter)))]
    return [(name, ",".join(_items(parameter, value, escaped)))]


def _items(parameter: Parameter, value: Any, write: Callable[[Any], str]) -> list[str]:
    if parameter.style == "json":
        return [write(msgspec.json.encode(value).decode())]
    if isinstance(value, dict) and parameter.explode:
        return [f"{write(key)}={write(each)}" for key, each in value.items()]
    if isinstance(value, dict):
        return [write(part) for pair in value.items() for part in pair]
    return [write(each) for each in value] if isinstance(value, list) else [write(value)]


def _joined(parameter: Parameter, items: list[str], delimiter: str) -> str:
    if any(delimiter in each for each in items):
        raise ToolError(f"An item of {quoted(parameter.name)} cannot hold {delimiter!r}, which separates the items.")
    return delimiter.join(items)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | dict):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            if "]" in str(key):
                raise ToolError(f"A key of {quoted(name)} cannot hold ']'.")
            yield from _leaves(f"{name}[{key}]", each)
    elif value is not None:
        yield name, value
