"""How a tool's arguments become a request. A route is stored in the tool's `details`."""

import re
from typing import Annotated, Literal
from urllib.parse import quote

import msgspec
from pydantic import BeforeValidator

Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
AnyCaseMethod = Annotated[Method, BeforeValidator(lambda given: str(given).upper())]
Place = Literal["path", "query", "header", "cookie", "body"]
#: OpenAPI's styles, with Swagger's tabs, JSON text, and a file of a multipart body.
Style = Literal[
    "form", "simple", "label", "matrix", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject", "json", "file"
]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
IDEMPOTENT_METHODS = ("PUT", "DELETE")
JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Parameter(msgspec.Struct, frozen=True, omit_defaults=True):
    place: Place
    #: The name on the wire.
    name: str
    style: Style = "form"
    #: With this, each item of an array or object is sent under a name of its own.
    explode: bool = True
    #: The media type of a multipart body's part, unless a data URL names another.
    media_type: str = ""


class Route(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    method: Method
    #: The path is percent-encoded except for its placeholders, which name arguments. It may end in a query.
    path: str
    #: The parameters by argument name. Any other argument goes to the body if there is one, or else to the query.
    parameters: dict[str, Parameter] = {}
    #: The body's media type. It is empty when there is no body.
    media_type: str = ""
    #: The body is multipart in place of `media_type` when the call gives a file.
    uploads_as_multipart: bool = False
    #: The argument that is the whole body, where the body is not made of fields.
    body_argument: str = ""
    #: No body is sent when no argument goes there.
    body_is_optional: bool = False
    accept: str = ""
    select: str = ""
    #: Where the request goes when the source names no base URL.
    server: str = ""


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].rstrip().endswith(("/json", "+json"))


def encoded_template(path: str) -> str:
    """Convert a path as someone wrote it to the form that a route holds."""
    parts = PLACEHOLDER.split(path if path.startswith("/") else f"/{path}")
    return "".join(f"{{{part}}}" if i % 2 else quote(part, safe="/?&=%:@!$'()*+,;") for i, part in enumerate(parts))
