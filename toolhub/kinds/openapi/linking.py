"""Parses the files of a document, and gives each reference the full name of its file. It runs in a compute process.

A file's name is its path in the document's folder or, for a document at a URL, its path and query at that origin.
"""

import marshal
import posixpath
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from yarl import URL

from toolhub.contracts import JsonObject, ToolError
from toolhub.guards.outbound.client import Origin
from toolhub.kinds.openapi.reading import parse_document, parse_file
from toolhub.kinds.openapi.references import FILES, Unusable

#: No tool is made from what these hold, so the files that they name are not read.
_SAMPLES = frozenset({"example", "examples", "x-examples", "x-codeSamples", "x-code-samples"})

#: A parsed file, marshalled, or else the reason that it cannot be used.
Linked = bytes | str


def link_document(content: bytes, home: str) -> tuple[bytes, list[str]]:
    """Return the parsed document, and the files that it names. `home` is its URL or file name, if it has one."""
    try:
        document = parse_document(content)
    except ToolError as error:
        raise ValueError(str(error)) from None
    wanted = _Linker(home, "").link(document)
    return marshal.dumps(document), wanted


def link_files(contents: dict[str, bytes], home: str) -> tuple[dict[str, Linked], list[str]]:
    """The same for the files that a document refers to."""
    linked: dict[str, Linked] = {}
    wanted = []
    for name, content in contents.items():
        try:
            value = parse_file(content)
        except ToolError:
            linked[name] = "is not valid JSON or YAML, or is too large"
        else:
            wanted += _Linker(home, name).link(value)
            linked[name] = marshal.dumps(value)
    return linked, wanted


def joined(document: bytes, files: Mapping[str, Linked]) -> JsonObject:
    """Return the document with its other files inside it, where references find them."""
    values = {name: Unusable(each) if isinstance(each, str) else marshal.loads(each) for name, each in files.items()}
    return {**marshal.loads(document), FILES: values}


class _Linker:
    """Rewrites the references of one file. The document itself has the empty name."""

    def __init__(self, home: str, name: str) -> None:
        self._home, self._name = home, name
        self._wanted: dict[str, None] = {}

    def link(self, value: Any) -> list[str]:
        pending = [(value, "")]
        while pending:
            node, key = pending.pop()
            if type(node) is list:
                pending += [(each, "") for each in node if type(each) in (dict, list)]
            elif type(node) is dict:
                if type(node.get("$ref")) is str:
                    node["$ref"] = self._in_full(node["$ref"])
                if key == "discriminator" and type(mapping := node.get("mapping")) is dict:
                    mapping |= {value: self._in_full(each) for value, each in mapping.items() if is_reference(each)}
                skipped = () if key in ("properties", "schemas", "definitions", "parameters") else _SAMPLES
                pending += [
                    (each, name) for name, each in node.items() if type(each) in (dict, list) and name not in skipped
                ]
        return list(self._wanted)

    def _in_full(self, reference: str) -> str:
        """A reference that leads outside stays as it is, and so names no file that was read."""
        address, _, pointer = reference.partition("#")
        if not address:
            return f"{self._name}#{pointer}"
        name = self._name_at_origin(address) if "://" in self._home else self._name_in_folder(address)
        if name is None:
            return reference
        if name:
            self._wanted[name] = None
        return f"{name}#{pointer}"

    def _name_in_folder(self, address: str) -> str | None:
        name = posixpath.normpath(posixpath.join(posixpath.dirname(self._name), unquote(address)))
        if not self._home or ":" in address or name.startswith(("/", "../")) or "\0" in name or "#" in name:
            return None
        return "" if name == self._home else name

    def _name_at_origin(self, address: str) -> str | None:
        home = URL(self._home)
        try:
            here = URL(f"{home.origin()}{self._name}", encoded=True) if self._name else home
            there = here.join(URL(address))
            if Origin.of(there) != Origin.of(home):
                return None
        except ValueError:
            return None
        return "" if there.raw_path_qs in (home.raw_path, home.raw_path_qs) else there.raw_path_qs


def is_reference(target: Any) -> bool:
    """Tell a reference from a schema's plain name, since a discriminator's mapping may hold either."""
    return type(target) is str and ("/" in target or "#" in target or target.endswith((".json", ".yaml", ".yml")))
