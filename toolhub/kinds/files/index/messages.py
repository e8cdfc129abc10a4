"""What a search asks of a root's watcher, and what it is told."""

import json
import socket
from collections.abc import Mapping
from typing import Any, NamedTuple

from toolhub.kinds.files.index.pieces import Piece

#: A file's fingerprint and the pieces to read of it, or the fingerprint alone for all of it as one piece.
#: None where the index has no pieces to offer.
Reading = tuple[int, list[Piece]] | int | None


class Question(NamedTuple):
    #: The folder that is searched, and its inode number as the asker sees it.
    prefix: str
    inode: int
    glob: str
    include_ignored: bool
    #: Empty for a listing.
    keyword: str = ""
    regex: bool = False
    after: str = ""
    #: How many answers the asker has had.
    page: int = 0
    #: Asks only whether the search would be quick.
    estimate: bool = False


class Answer(NamedTuple):
    #: In path order, folders with names in them, or with None if they could not be entered.
    #: Without runs, the asker must walk.
    runs: list[tuple[str, dict[str, Reading] | None]] | None = None
    #: Files that have not changed since they were found to have no text, or to be cut, each with the reason.
    textless: Mapping[str, str] = {}
    #: Where the next page begins, if there is one.
    after: str = ""
    ignored_any: bool = False
    quick: bool = False
    wants_build: bool = False
    #: Why the watcher cannot watch.
    problem: str = ""


# The standard library's JSON, unlike others, carries names that are not valid Unicode.
def send(connection: socket.socket, message: Question | Answer) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def receive(connection: socket.socket) -> Any:
    with connection.makefile("rb") as lines:
        return json.loads(lines.readline())
