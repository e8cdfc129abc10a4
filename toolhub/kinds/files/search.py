"""Finds the lines that hold a keyword."""

import os
import re
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass

from toolhub.contracts import CallContext, Root
from toolhub.guards import sandbox
from toolhub.kinds.files.text import NotText, Reply, lines_of, shown_name

SHOWN_AROUND_MATCH = 200
PROGRESS_SECONDS = 0.25


@dataclass(frozen=True)
class Query:
    keyword: str
    case_sensitive: bool
    max_hits: int


def search(context: CallContext, root: Root, path: str, query: Query) -> str:
    pattern = re.compile(re.escape(query.keyword), 0 if query.case_sensitive else re.IGNORECASE)
    reply = Reply(query.max_hits)
    reported = 0.0
    with sandbox.open_path(root, path) as start:
        for count, (fd, name) in enumerate(_files(start), 1):
            if time.monotonic() - reported > PROGRESS_SECONDS:
                reported = time.monotonic()
                context.host.progress(count, message=f"Searching file {count}")
            for hit in _hits(context, fd, pattern):
                if not reply.add(f"{shown_name(name)}:{hit}"):
                    return reply.text(
                        f"Cut after {len(reply.lines)} hits. For more, raise max_hits or narrow the path or keyword."
                    )
    return reply.text() or "No matches."


def _files(start: sandbox.Opened) -> Iterator[tuple[int, str]]:
    if not start.is_folder:
        yield start.fd, start.path
        return
    for entry in sandbox.walk(start):
        if entry.is_folder or entry.is_link:
            continue
        try:
            fd = entry.open()
        except OSError:
            continue
        try:
            if stat.S_ISREG(os.fstat(fd).st_mode):
                yield fd, entry.path
        finally:
            os.close(fd)


def _hits(context: CallContext, fd: int, pattern: re.Pattern[str]) -> Iterator[str]:
    try:
        for number, line in enumerate(lines_of(fd), 1):
            context.checkpoint()
            if match := pattern.search(line):
                first, last = max(0, match.start() - SHOWN_AROUND_MATCH), match.end() + SHOWN_AROUND_MATCH
                yield f"{number}: {'…' * (first > 0)}{line[first:last]}{'…' * (last < len(line))}"
    except NotText:
        return
