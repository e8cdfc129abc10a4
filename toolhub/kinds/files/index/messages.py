"""The messages between a search and a root's watcher."""

import json
import socket
from collections.abc import Mapping
from typing import Any, NamedTuple

from toolhub.kinds.files.index.pieces import Piece

#: A reading is a file's fingerprint with the pieces to read, or the fingerprint alone if the file is one piece. It is
#: None if the index has no pieces for the file.
Reading = tuple[int, list[Piece]] | int | None


class IndexQuery(NamedTuple):
    #: The folder that is searched, and its inode number as the searching process sees it.
    prefix: str
    inode: int
    glob: str
    include_ignored: bool
    #: The keyword is empty for a listing.
    keyword: str = ""
    regex: bool = False
    after: str = ""
    #: The number of pages that the search has already had.
    page: int = 0
    #: This asks only whether the search would be quick.
    estimate: bool = False


class IndexReply(NamedTuple):
    #: Folders in path order, each with the names to read in it, or with None if it could not be entered. Without
    #: runs, the search must walk the folder itself.
    runs: list[tuple[str, dict[str, Reading] | None]] | None = None
    #: Files that have not changed since they were found to have no text, or to be cut, each with the reason.
    textless: Mapping[str, str] = {}
    #: Where the next page begins, if there is one.
    after: str = ""
    ignored_any: bool = False
    quick: bool = False
    wants_build: bool = False
    #: Why the watcher cannot watch this root.
    problem: str = ""


# This uses the standard library's JSON, which unlike others carries names that are not valid Unicode.
def send(connection: socket.socket, message: IndexQuery | IndexReply) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def receive(connection: socket.socket) -> Any:
    with connection.makefile("rb") as lines:
        return json.loads(lines.readline())
