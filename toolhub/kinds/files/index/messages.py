"""What a search asks of a root's watcher, and what it is told."""

import json
import socket
from typing import Any, NamedTuple

#: In place of a reason to skip a file: this folder could not be entered.
UNOPENED = "/"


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
    #: How many entries the asker has had.
    had: int = 0
    #: Asks only whether the search would be quick.
    estimate: bool = False


class Answer(NamedTuple):
    #: Paths in order, each with the reason to skip it, if any. None means that the asker must walk.
    entries: list[tuple[str, str]] | None = None
    more: bool = False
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
