"""Selects the paths of a folder that a listing or a search is about."""

import re

from toolhub.contracts import ToolError
from toolhub.guards.fairness.pacing import paced
from toolhub.guards.sandbox.patterns import Patterns
from toolhub.guards.sandbox.walking import Walk

IGNORED_NOTE = "Files that .gitignore names were left out. Set include_ignored to see them too."
_MAX_ALTERNATIVES = 100
#: Compiling keeps the interpreter's lock, and this much takes up to 30 ms.
_MAX_EXPANDED_CHARACTERS = 10_000
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")


class Glob:
    """A case-insensitive pattern as in .gitignore, with `{a,b}`. A leading `!` selects all that it does not match.

    A pattern with a slash may start at the root or at the folder that was asked for.
    """

    def __init__(self, pattern: str, start: str) -> None:
        self._start = start
        self._negated = pattern.startswith("!")
        try:
            # The backslash keeps a leading # from making a comment.
            lines = [re.sub("^#", r"\\#", each) for each in _expanded(pattern.removeprefix("!"))]
            with paced():
                self._patterns = Patterns(lines)
        except ValueError as error:
            raise ToolError(str(error)) from None

    def matching(self, prefix: str, names: list[str]) -> list[str]:
        found = self._patterns.verdicts(prefix, names)
        if self._start:
            found |= self._patterns.verdicts(prefix.removeprefix(self._start), names)
        return [name for name in names if name not in found] if self._negated else [n for n in names if n in found]


def ignored_note(walk: Walk) -> str:
    return IGNORED_NOTE if walk.ignored_any else ""


def _expanded(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        pattern = pending.pop()
        if braces := _BRACES.search(pattern):
            pending += [pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(",")]
        else:
            done.append(pattern)
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            raise ValueError(f"The glob has more than {_MAX_ALTERNATIVES} alternatives. Give fewer.")
    if sum(map(len, done)) > _MAX_EXPANDED_CHARACTERS:
        raise ValueError(f"The glob's alternatives add up to over {_MAX_EXPANDED_CHARACTERS:,} characters. Give fewer.")
    return done
