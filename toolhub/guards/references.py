"""`${NAME}` in a source's connection fields: stored settings hold references, never secrets."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from toolhub.contracts import Config, JsonObject, Mark, ToolError
from toolhub.guards.masking import is_secret_name

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$\$\{{|\$\{{({NAME})\}}")
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)([^/\s]+)(?=@)")
_ASSIGNMENT = re.compile(r"((?:^-+|[?&;])([\w.-]+)=)([^&;#]+)")

#: Where a text stands in the settings: the field, then keys and indexes.
_Place = tuple[str, ...]


def escape(text: str) -> str:
    """Literal text, written so that it holds no reference."""
    return text.replace("${", "$${")


def names_in(config_type: type[Config], data: Mapping[str, Any]) -> dict[str, str]:
    """Each referenced name, with the field that holds it."""
    names: dict[str, str] = {}

    def collect(place: _Place, text: str) -> str:
        names.update({name: place[0] for name in _REFERENCE.findall(text) if name})
        return text

    _map_connection_fields(config_type, data, collect)
    return names


def expand(config_type: type[Config], data: Mapping[str, Any], secrets: Mapping[str, str]) -> JsonObject:
    """The settings as the kind uses them."""
    return _map_connection_fields(config_type, data, lambda place, text: _expand_text(text, secrets))


def rename(config_type: type[Config], data: Mapping[str, Any], names: Mapping[str, str]) -> JsonObject:
    """The settings, with these references under other names."""

    def renamed(match: re.Match[str]) -> str:
        return f"${{{names[match[1]]}}}" if match[1] in names else match[0]

    return _map_connection_fields(config_type, data, lambda place, text: _REFERENCE.sub(renamed, text))


def extract(config_type: type[Config], data: Mapping[str, Any], source: str) -> tuple[JsonObject, dict[str, str]]:
    """Replace credentials that were typed in with references. Answers the settings and the secrets."""
    found: dict[str, str] = {}
    referenced = names_in(config_type, data)
    wholly_secret = config_type.marked(Mark.SECRET)

    def refer(place: _Place, literal: str) -> str:
        if not literal or any(_REFERENCE.findall(literal)):
            return literal
        name = re.sub(r"[^A-Z0-9]|^(?=[0-9])", "_", "_".join((source, *place)).upper())
        while name in found or name in referenced:
            name += "_"
        found[name] = _expand_text(literal, {})
        return f"${{{name}}}"

    def replace(place: _Place, text: str) -> str:
        if place[0] in wholly_secret or (len(place) > 1 and _names_a_credential(place[-1])):
            return refer(place, text)
        text = _URL_PASSWORD.sub(lambda m: m[1] + refer((*place, "password"), m[2]), text)
        return _ASSIGNMENT.sub(
            lambda m: m[1] + refer((*place, m[2]), m[3]) if _names_a_credential(m[2]) else m[0], text
        )

    return _map_connection_fields(config_type, data, replace), found


def _names_a_credential(name: str) -> bool:
    return is_secret_name(name) or name.lower().endswith("key")


def _expand_text(text: str, secrets: Mapping[str, str]) -> str:
    try:
        return _REFERENCE.sub(lambda match: secrets[match[1]] if match[1] else "${", text)
    except KeyError as missing:
        raise ToolError(f"The secret {missing.args[0]} has no value. An admin must set it.") from None


def _map_connection_fields(
    config_type: type[Config], data: Mapping[str, Any], change: Callable[[_Place, str], str]
) -> JsonObject:
    def visit(place: _Place, value: Any) -> Any:
        if isinstance(value, str):
            return change(place, value)
        if isinstance(value, dict):
            return {key: visit((*place, str(key)), each) for key, each in value.items()}
        if isinstance(value, list):
            # In a command line, the option before a value is its name: `--token`, `abc`.
            options = [each if re.fullmatch(r"--?[\w-]+", str(each)) else None for each in (None, *value)]
            return [visit((*place, str(options[i] or i).lstrip("-")), each) for i, each in enumerate(value)]
        return value

    fields = config_type.marked(Mark.CONNECTION, Mark.SECRET, Mark.ADDRESS)
    return {name: visit((name,), value) if name in fields else value for name, value in data.items()}
