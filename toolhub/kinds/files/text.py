"""Reads a file as lines of text, and bounds the lines of a reply."""

import io
import os
from collections.abc import Iterator

import chardet

from toolhub.contracts import ToolError

#: About 15,000 tokens, which is under what hosts pass on to a model.
MAX_REPLY_CHARACTERS = 60_000
_SAMPLE_BYTES = 200_000


class NotText(ToolError):
    """The file is binary."""


def lines_of(fd: int) -> Iterator[str]:
    """The lines of an open file, without their ends."""
    sample = os.pread(fd, _SAMPLE_BYTES, 0)
    encoding = chardet.detect(sample)["encoding"] if sample else "ascii"
    if encoding is None:
        raise NotText("This is a binary file, so it has no lines to read.")
    encoding = "utf-8" if encoding == "ascii" else encoding
    with io.TextIOWrapper(io.FileIO(fd, closefd=False), encoding, errors="replace") as file:
        for line in file:
            yield line.removesuffix("\n")


def shown_name(path: str) -> str:
    """A path on one line of valid Unicode."""
    return os.fsencode(path).decode(errors="replace").replace("\n", "\\n")


class Reply:
    """Lines, up to a count and a size."""

    def __init__(self, max_lines: int) -> None:
        self.lines: list[str] = []
        self._max_lines = max_lines
        self._room = MAX_REPLY_CHARACTERS

    def add(self, line: str) -> bool:
        """False when the line does not fit."""
        self._room -= len(line) + 1
        if self._room < 0 or len(self.lines) >= self._max_lines:
            return False
        self.lines.append(line)
        return True

    def text(self, note: str = "") -> str:
        return "\n".join([*self.lines, f"[{note}]"] if note else self.lines)
