"""A tenant's files as MCP resources. Their addresses name a root, never a path of the server."""

import contextlib
import itertools
import mimetypes
import os
from collections.abc import Iterator
from urllib.parse import quote, unquote

from toolhub.contracts import CallContext, JsonObject, Root, ToolError
from toolhub.formats.encodings import UTF_8, Encoding, NotText, encoding_of
from toolhub.guards.sandbox.paths import locate, shown
from toolhub.guards.sandbox.patterns import folded
from toolhub.guards.sandbox.walking import Walk
from toolhub.kinds.files import documents
from toolhub.kinds.files.reading import MAX_MEDIA_BYTES, in_base64, media_type_of
from toolhub.kinds.files.roots import root_named

PREFIX = "toolhub://files/"
TEMPLATE = PREFIX + "{root}/{+path}"
#: Hosts ask for the first page whenever they connect, and some for no other.
FIRST_PAGE = 500
LATER_PAGE = 4000
MAX_TEXT_BYTES = 1_000_000
_MAX_COMPLETIONS = 100


def page(context: CallContext, cursor: str) -> tuple[list[JsonObject], str]:
    """List files in the order of roots and paths, after the one that the cursor names.

    A root that fails is left out.
    """
    name, _, after = unquote(cursor, errors="surrogateescape").partition("/")
    roots = context.roots[context.roots.index(root_named(context, name)) :] if cursor else context.roots
    size, names = LATER_PAGE if cursor else FIRST_PAGE, list[str]()
    for root in roots:
        with contextlib.suppress(ToolError), locate(root, "") as top:
            walk = Walk(top, context.checkpoint, gitignore=True, after=after if root.name == name else "")
            files = (f"{root.name}/{path}" for _, _, path in walk.entries() if path[-1] != "/")
            names += itertools.islice(files, size + 1 - len(names))
    listed = [{"uri": PREFIX + quote(each), "name": each} for each in map(shown, names[:size])]
    return listed, quote(names[size - 1], errors="surrogateescape") if len(names) > size else ""


def templates(context: CallContext) -> list[JsonObject]:
    names = ", ".join(root.name for root in context.roots)
    description = f"Any file of a root. The roots are: {names}."
    return [{"uriTemplate": TEMPLATE, "name": "file", "description": description}] if context.roots else []


def read(context: CallContext, uri: str) -> list[JsonObject]:
    """Return the file's content, followed by a note if its encoding is in doubt."""
    root, _, path = unquote(uri.removeprefix(PREFIX)).partition("/")
    with locate(root_named(context, root), path) as place:
        fd, status, name = place.open_file(), place.existing(), place.name
        if documents.is_document(name):
            text, left_out = documents.text_of(fd, status, name, context.checkpoint)
            return _text(uri, text + f"[Left out: {left_out}.]\n".encode() * bool(left_out), UTF_8, "text/plain")
        if status.st_size > MAX_MEDIA_BYTES:
            raise _too_large()
        data = os.pread(fd, status.st_size, 0)
    media_type = media_type_of(name)
    guess = mimetypes.guess_type(f"file{os.path.splitext(name)[1]}")[0] or ""
    if not media_type:
        with contextlib.suppress(NotText):
            return _text(uri, data, encoding_of(data), guess if guess.startswith("text/") else "text/plain")
    blob = in_base64(data)
    return [{"uri": uri, "mimeType": media_type or guess or "application/octet-stream", "blob": blob}]


def completion(context: CallContext, params: JsonObject) -> JsonObject:
    typed, values = params["argument"]["value"], []
    if params["argument"]["name"] == "root":
        values = [root.name for root in context.roots if folded(root.name).startswith(folded(typed))]
    elif params["argument"]["name"] == "path":
        with contextlib.suppress(ToolError):
            root = root_named(context, (params.get("context", {}).get("arguments") or {}).get("root"))
            values = list(_paths_beginning(root, typed))
    return {"values": values[:_MAX_COMPLETIONS], "total": len(values), "hasMore": len(values) > _MAX_COMPLETIONS}


def _paths_beginning(root: Root, typed: str) -> Iterator[str]:
    folder, _, begun = typed.rpartition("/")
    with locate(root, folder) as place:
        for _, name, path in Walk(place, depth=1, gitignore=True).entries():
            if folded(name).startswith(folded(begun)):
                yield shown(path)


def _text(uri: str, data: bytes, encoding: Encoding, media_type: str) -> list[JsonObject]:
    if len(data) > MAX_TEXT_BYTES:
        raise _too_large()
    text = data.removeprefix(encoding.byte_order_mark).decode(encoding.name, "replace")
    notes = [{"uri": f"{uri}#encoding", "mimeType": "text/plain", "text": f"[{encoding.doubt}]"}] * encoding.guessed
    return [{"uri": uri, "mimeType": media_type, "text": text}, *notes]


def _too_large() -> ToolError:
    return ToolError(
        f"A resource has at most {MAX_TEXT_BYTES:,} bytes of text or {MAX_MEDIA_BYTES:,} of other data. "
        "Use the tool read_file to read part of this one."
    )
