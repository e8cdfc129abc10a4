"""Parses an OpenAPI document from JSON or YAML, within limits."""

import json
import re
from typing import Any

import msgspec
import yaml

from toolhub.contracts import JsonObject, ToolError
from toolhub.kinds.openapi.config import MAX_DOCUMENT_BYTES

_MAX_DEPTH = 200
_MAX_ALIASED_VALUES = 5_000_000
_CORE_SCHEMA = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9]{0,99})",
    "float": r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    """YAML 1.2 with text keys, as OpenAPI asks: `NO`, `on`, `12:30` and dates are text."""

    yaml_implicit_resolvers = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$")) for tag, form in _CORE_SCHEMA.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {self.construct_scalar(key): self.construct_object(value, deep) for key, value in node.value}


def parse_document(content: bytes | str) -> JsonObject:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise ToolError(f"The document is larger than {MAX_DOCUMENT_BYTES:,} bytes.")
    try:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise ToolError("The document is not Unicode text. Save it as UTF-8.") from None
    try:
        document = msgspec.json.decode(text.removeprefix("\ufeff"))
    except (msgspec.DecodeError, RecursionError):
        document = _parse_yaml(text)
    version = document.get("openapi", document.get("swagger")) if isinstance(document, dict) else None
    if not isinstance(version, str | float | int) or not re.match(r"[23](\.|$)", str(version)):
        raise ToolError(
            "This is not a Swagger 2.0 or OpenAPI 3 document: it names no such version under 'swagger' or 'openapi'. "
            "Give the JSON or YAML itself, not a page that shows it."
        )
    return dict(document)


def _parse_yaml(text: str) -> Any:
    try:
        _refuse_excess(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ToolError(f"The document is not valid JSON or YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError):
        raise ToolError(
            "The document is not valid JSON or YAML: it holds a character or tag that is not allowed."
        ) from None


def _refuse_excess(text: str) -> None:
    """Deep nesting overflows libyaml's stack, and aliases of aliases can fill the memory."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        values += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values + aliased))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values + aliased - before
        elif isinstance(event, yaml.AliasEvent):
            aliased += sizes.get(event.anchor, 0)
        if len(opened) > _MAX_DEPTH or aliased > _MAX_ALIASED_VALUES:
            raise ToolError(
                f"The document nests more than {_MAX_DEPTH} deep, "
                f"or its aliases stand for more than {_MAX_ALIASED_VALUES:,} values."
            )
