"""Reads one operation of a Swagger 2.0 or OpenAPI 3 document as a route and its arguments."""

import contextlib
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, cast, get_args

from toolhub.contracts import JsonObject
from toolhub.guards.outbound.settings import is_settable_header
from toolhub.kinds.http import routes
from toolhub.kinds.http.routes import Parameter, Route
from toolhub.kinds.openapi import media_types, schemas
from toolhub.kinds.openapi.fitting import fitted
from toolhub.kinds.openapi.references import Unusable, followed
from toolhub.kinds.openapi.subtypes import with_subtypes
from toolhub.wording import quoted, skeleton

_PLACES = {"path": "path", "query": "query", "header": "header", "cookie": "cookie", "formData": "body"}
_COLLECTION_FORMATS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
#: This is narrow on purpose, since the model must still give a page token, or the password of a new account.
_CREDENTIAL = re.compile(
    r"x?(api(key|token|secret)|(access|auth|oauth|bearer|private)token|clientsecret)|(proxy)?authorization|.*apikey"
)
_SIGNS = {"<=": "_lte", ">=": "_gte", "<": "_lt", ">": "_gt", "!": "_not"}
_MAX_ARGUMENT_NAME = 60
MAX_ARGUMENTS = 2000


@dataclass(frozen=True)
class Operation:
    document: JsonObject
    path: str
    method: routes.Method
    #: The operation's own object, and that of its path.
    node: JsonObject
    item: JsonObject

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tags(self) -> list[str]:
        tags = self.node.get("tags")
        return [str(tag) for tag in tags if isinstance(tag, str | int)] if isinstance(tags, list) else []

    @property
    def description(self) -> str:
        summary = schemas.shortened(self.node.get("summary"), 200)
        details = schemas.shortened(self.node.get("description"), 800)
        parts = [details] if details.startswith(summary.rstrip(".")) else [summary, details]
        return ("Deprecated. " if self.node.get("deprecated") else "") + ("\n".join(parts).strip() or str(self))

    @property
    def server(self) -> str:
        """Return the server's URL as the document gives it, which may be relative to the document's own."""
        if "swagger" in self.document:
            # Without schemes or a host, those of the document's own URL hold.
            schemes, host = self.inherited("schemes"), self.document.get("host")
            scheme = "" if not schemes else "https:" if "https" in schemes else "http:"
            return f"{f'{scheme}//{host}' if host else ''}/{(self.document.get('basePath') or '').lstrip('/')}"
        server = (self.inherited("servers") or [{"url": "/"}])[0]
        return routes.PLACEHOLDER.sub(lambda match: str(server["variables"][match[1]]["default"]), server["url"])

    def inherited(self, name: str) -> Any:
        return self.node.get(name) or self.item.get(name) or self.document.get(name)

    def media_types(self, name: str) -> list[str]:
        """Return Swagger's `consumes` or `produces`. An empty list on an operation overrides the document's."""
        return list(self.node.get(name, self.inherited(name)) or ())


@dataclass
class Conversion:
    """Gathers an operation's arguments.

    `filled` holds the location and lower-case name of what the source itself sends.
    """

    operation: Operation
    filled: Collection[tuple[str, str]]
    #: Credentials that the operation demands and the source does not send.
    lacking: list[Parameter] = field(default_factory=list)
    _parameters: dict[str, Parameter] = field(default_factory=dict)
    _schemas: JsonObject = field(default_factory=dict)
    _required: list[str] = field(default_factory=list)
    _skeletons: set[str] = field(default_factory=set)

    def convert(self) -> tuple[Route, JsonObject]:
        """Return the route and the input schema. Raise Unusable if the operation cannot become a tool."""
        operation, document = self.operation, self.operation.document
        given = [
            followed(document, each)
            for owner in (operation.item, operation.node)
            for each in owner.get("parameters") or ()
        ]
        declared = {(each["in"], str(each["name"])): each for each in given}
        # Some documents tell operations of one path apart by a fragment.
        template = operation.path.partition("#")[0]
        in_path = {
            name: self._add_parameter(
                {"type": "string", **declared.get(("path", name), {}), "in": "path", "name": name}
            )
            for name in dict.fromkeys(routes.PLACEHOLDER.findall(template))
        }
        for (place, _), each in declared.items():
            if place not in ("path", "body"):
                self._add_parameter(each)
        body = self._add_body(given)
        route = Route(
            method=operation.method,
            path=routes.encoded_template(routes.PLACEHOLDER.sub(lambda match: f"{{{in_path[match[1]]}}}", template)),
            parameters=self._parameters,
            accept=self._accept(given),
            **body,
        )
        schema = {"type": "object", "properties": fitted(document, self._schemas)}
        return route, {**schema, "required": self._required} if self._required else schema

    def _add_parameter(self, node: JsonObject) -> str:
        """Add a parameter. Return its argument's name, or an empty text if the model is not asked for it."""
        if node["in"] not in _PLACES:
            raise Unusable(f"its parameter {quoted(str(node['name']))} is in no place that Toolhub knows")
        place, name = cast(routes.Place, _PLACES[node["in"]]), str(node["name"])
        if place != "path" and self._is_the_sources(Parameter(place, name), bool(node.get("required"))):
            return ""
        if content := node.get("content"):
            media_type, media = next(iter(content.items()))
            schema, style, explode = media.get("schema"), "json" if routes.is_json(media_type) else "form", False
        elif "schema" in node:
            schema, (style, explode) = node["schema"], _style_of(node, place)
        else:
            collection = node.get("collectionFormat", "csv")
            schema, style, explode = node, _COLLECTION_FORMATS.get(collection, "form"), collection == "multi"
            style = "file" if schemas.is_file(node) else style
        if node.get("description"):
            schema = {**followed(self.operation.document, schema), "description": node["description"]}
        parameter = Parameter(place, name, cast(routes.Style, style), explode)
        argument = self._add(name, place, schema, required=place == "path" or node.get("required") is True)
        self._parameters[argument] = parameter
        return argument

    def _is_the_sources(self, parameter: Parameter, required: bool) -> bool:
        place, name = parameter.place, parameter.name.lower()
        if place == "header" and (
            name in ("accept", "content-type", "cookie") or not is_settable_header(name, by_caller=True)
        ):
            return True
        if (place, name) in self.filled:
            return True
        document = self.operation.document
        components = followed(document, document.get("components"))
        named = followed(document, document.get("securityDefinitions") or components.get("securitySchemes"))
        schemes = [followed(document, each) for each in named.values()]
        keys = [(each.get("in"), str(each.get("name")).lower()) for each in schemes]
        if (place, name) not in keys and (place == "body" or not _CREDENTIAL.fullmatch(skeleton(name))):
            return False
        if required:
            self.lacking.append(parameter)
        return True

    def _add_body(self, parameters: list[JsonObject]) -> JsonObject:
        """Add the body's arguments, and return the route's fields that describe the body."""
        operation, document = self.operation, self.operation.document
        consumes = operation.media_types("consumes")
        if fields := [each for each in self._parameters.values() if each.place == "body"]:
            multipart = any(each.style == "file" for each in fields) or (
                routes.MULTIPART in consumes and routes.FORM not in consumes
            )
            return {"media_type": routes.MULTIPART if multipart else routes.FORM}
        body = followed(document, operation.node.get("requestBody"))
        for each in parameters:
            if each["in"] == "body":
                body = {**each, "content": dict.fromkeys(consumes or [routes.JSON], each)}
        if not body.get("content"):
            return {}
        content = {name: followed(document, each) for name, each in body["content"].items()}
        offered = min(content, key=media_types.preference)
        media = content[offered]
        schema = with_subtypes(document, media.get("schema"))
        media_type = _media_type(offered, schema)
        required = body.get("required") is True
        structured = routes.is_json(media_type) or media_type in (routes.FORM, routes.MULTIPART)
        properties = schemas.writable_properties(document, schema)
        is_open = any(schema.get(each) for each in ("oneOf", "anyOf", "additionalProperties", "patternProperties"))
        if structured and properties and not is_open and schema.get("type") != "array":
            uploads, encodings = self._uploads(content)
            for name, given in (properties | uploads).items():
                is_part = name in uploads or media_type == routes.MULTIPART
                encoding = (encodings if is_part else media.get("encoding") or {}).get(name) or {}
                needed = name in schemas.required_of(schema)
                self._add_field(name, given, encoding, routes.MULTIPART if is_part else media_type, needed, required)
            switches = bool(uploads) and media_type != routes.MULTIPART
            return {"media_type": media_type, "body_is_optional": not required, "uploads_as_multipart": switches}
        if not structured:
            # The caller's data URL picks among several types of content.
            media_type = ", ".join(each for each in content if not routes.is_json(each))
            if not schemas.is_file(schema):
                is_text = media_types.is_text(offered) or schema.get("format") in ("byte", "base64")
                schema = {
                    "type": "string" if is_text else "file",
                    "description": f"The request's body, as {media_type}.",
                }
        whole = {"description": body.get("description"), **schema}
        return {"media_type": media_type, "body_argument": self._add("body", "request", whole, required=required)}

    def _uploads(self, content: JsonObject) -> tuple[JsonObject, JsonObject]:
        """Return the files of the multipart body, which no other type of body can carry, and its parts' encodings."""
        document = self.operation.document
        multipart = (each for name, each in content.items() if media_types.essence(name) == routes.MULTIPART)
        media: JsonObject = next(multipart, {})
        properties = schemas.writable_properties(document, with_subtypes(document, media.get("schema")))
        encodings = media.get("encoding") or {}
        uploads = {}
        for name, given in properties.items():
            schema, declared = schemas.merged(document, given), (encodings.get(name) or {}).get("contentType", "")
            # In 3.1, a file is a part whose schema says nothing of it.
            if declared and not routes.is_json(declared) and schema.keys() <= {"title", "description"}:
                uploads[name] = {**schema, "format": "binary"}
            elif schemas.holds_files(document, schema):
                uploads[name] = given
        return uploads, encodings

    def _add_field(
        self, name: str, given: Any, encoding: JsonObject, media_type: str, needed: bool, body_required: bool
    ) -> None:
        document = self.operation.document
        schema = schemas.merged(document, given)
        declared = encoding.get("contentType") or schema.get("contentMediaType") or ""
        part_type = declared if media_type == routes.MULTIPART and media_types.ONE_TYPE.fullmatch(declared) else ""
        if media_type == routes.MULTIPART and schemas.holds_files(document, schema):
            parameter = Parameter("body", name, "file", media_type=part_type)
        elif "style" in encoding or "explode" in encoding:
            parameter = Parameter("body", name, *_style_of(encoding, "body"))
        elif media_type == routes.FORM and (
            schema.get("type") == "object" or routes.is_json(encoding.get("contentType", ""))
        ):
            parameter = Parameter("body", name, "json")
        else:
            parameter = Parameter("body", name, media_type=part_type)
        if needed and not body_required:
            note = f"Required with any other field of the body. {schema.get('description') or ''}"
            given = {**(given if isinstance(given, dict) else {}), "description": note}
        self._parameters[self._add(name, "body", given, required=body_required and needed)] = parameter

    def _add(self, name: str, place: str, schema: Any, *, required: bool) -> str:
        """Add an argument under a unique name that hosts accept."""
        if len(self._schemas) == MAX_ARGUMENTS:
            raise Unusable(f"it has more than {MAX_ARGUMENTS:,} arguments")
        plain = safe_name(re.sub("|".join(_SIGNS), lambda match: _SIGNS[match[0]], name))[:_MAX_ARGUMENT_NAME] or place
        argument, number = plain, 1
        while skeleton(argument) in self._skeletons:
            argument = f"{place}_{plain}"[:_MAX_ARGUMENT_NAME] + (f"_{number}" if number > 1 else "")
            number += 1
        self._skeletons.add(skeleton(argument))
        self._schemas[argument] = schema
        self._required += [argument] if required else []
        return argument

    def _accept(self, parameters: list[JsonObject]) -> str:
        """Return the Accept header: what a parameter of that name says, or else a type that the replies have."""
        document = self.operation.document
        for each in reversed(parameters):
            if (each["in"], str(each["name"]).lower()) == ("header", "accept"):
                schema = schemas.merged(document, each.get("schema", each))
                given = schema.get("default", schema.get("const"))
                values = [given] if given else schemas.listed(schema.get("enum")) or [each.get("example")]
                if header := media_types.accept_header([str(value) for value in values]):
                    return header
        offered = self.operation.media_types("produces")
        with contextlib.suppress(Unusable):
            for status, response in followed(document, self.operation.node.get("responses")).items():
                if status.startswith("2"):
                    offered += followed(document, response).get("content") or ()
        return media_types.accept_header(offered)


def safe_name(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_.-]+", text):
        return text
    unaccented = "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", unaccented).strip("_")


def _style_of(node: JsonObject, place: routes.Place) -> tuple[routes.Style, bool]:
    style = node.get("style", "simple" if place in ("path", "header") else "form")
    if style not in get_args(routes.Style):
        raise Unusable(f"it uses the unknown style {quoted(str(style))}")
    return style, bool(node.get("explode", style == "form"))


def _media_type(offered: str, schema: JsonObject) -> str:
    essence = media_types.essence(offered)
    if essence in ("*/*", "application/*", "application/*+json") and not schemas.is_file(schema):
        return routes.JSON
    return essence if essence in (routes.FORM, routes.MULTIPART) else offered
