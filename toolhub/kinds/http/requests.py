"""Puts each argument of a call in its place in the request."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote

from toolhub.contracts import JsonObject, ToolError
from toolhub.kinds.http import bodies, styles
from toolhub.kinds.http.routes import FORM, MULTIPART, PLACEHOLDER, Parameter, Route
from toolhub.wording import quoted

# Many servers decode a path before they resolve it, so escaping the slashes is not enough.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?(?:[/\\;]|$)")


class Request(NamedTuple):
    target: str
    headers: dict[str, str]
    body: bytes | None


def build_request(route: Route, arguments: JsonObject, source_query: Collection[str] = ()) -> Request:
    """`source_query` names the query parameters that the source sets, which no argument may repeat."""
    target = _filled_path(route, arguments)
    headers = {"accept": route.accept} if route.accept else {}
    query: list[str] = []
    cookies: list[str] = []
    fields: bodies.Fields = []
    for argument, value in arguments.items():
        if argument == route.body_argument != "":
            continue
        declared = route.parameters.get(argument)
        parameter = declared or Parameter("body" if route.media_type and not route.body_argument else "query", argument)
        if declared is None or isinstance(value, dict) or parameter.name in source_query:
            _refuse_taken_names(route, argument, parameter, value, source_query)
        if parameter.place == "body":
            fields.append((parameter, value))
        elif parameter.place == "path" or value is None:
            continue
        elif parameter.place == "header":
            headers[parameter.name.lower()] = styles.in_header(parameter, value)
        else:
            (query if parameter.place == "query" else cookies).extend(map("=".join, styles.pairs(parameter, value)))
    if query:
        target += ("&" if "?" in target else "?") + "&".join(query)
    if cookies:
        headers["cookie"] = "; ".join(cookies)
    body = None
    if route.body_argument:
        if route.body_argument in arguments:
            headers["content-type"], body = bodies.of_value(route.media_type, arguments[route.body_argument])
    elif route.media_type and (fields or not route.body_is_optional):
        headers["content-type"], body = _body_of(route, fields)
    return Request(target, headers, body)


def _body_of(route: Route, fields: bodies.Fields) -> tuple[str, bytes]:
    has_file = any(parameter.style == "file" and value is not None for parameter, value in fields)
    media_type = MULTIPART if has_file and route.uploads_as_multipart else route.media_type
    if media_type in (FORM, MULTIPART):
        # Some services read the parts as they arrive, and need them in the declared order.
        order = {parameter: index for index, parameter in enumerate(route.parameters.values())}
        fields = sorted(fields, key=lambda field: order.get(field[0], -1))
    return bodies.of_fields(media_type, fields)


def _filled_path(route: Route, arguments: JsonObject) -> str:
    def fill(match: re.Match[str]) -> str:
        value = arguments.get(match[1])
        if value in (None, "") or not (text := styles.in_path(route.parameters[match[1]], value)):
            raise ToolError(f"The argument {quoted(match[1])} is part of the path, so it cannot be empty.")
        return text

    target = PLACEHOLDER.sub(fill, route.path)
    if "." in target and _DOT_SEGMENT.search(unquote(target.partition("?")[0])):
        raise ToolError("A path cannot hold '.' or '..' as a part. Give the value itself.")
    return target


def _refuse_taken_names(
    route: Route, argument: str, parameter: Parameter, value: Any, source_query: Collection[str]
) -> None:
    """Where the caller chooses the names that are sent, refuse any that would stand in for another parameter."""
    names = {parameter.name}
    spreads = parameter.place != "body" or route.media_type == FORM
    if isinstance(value, dict) and spreads and parameter.explode and parameter.style not in ("deepObject", "json"):
        names = set(value)
    taken = {each.name for name, each in route.parameters.items() if each.place == parameter.place and name != argument}
    if parameter.place == "query":
        taken.update(source_query, parse_qs(route.path.partition("?")[2], keep_blank_values=True))
    if clash := names & taken:
        raise ToolError(f"The argument {quoted(argument)} cannot set {quoted(min(clash))}, which is set elsewhere.")
