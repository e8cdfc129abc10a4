"""Matches paths against patterns written as in .gitignore.

Models and checked-out files supply patterns, so they run on RE2, in linear time. A folder's path ends in a slash. A
pattern is matched against one path only, so a walk must also apply it to the folders above.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import re2

from toolhub.wording import quoted

_TOKEN = re.compile(
    r"(?P<folders>(?<![^/])\*\*+/)|(?P<rest>(?<=/)\*\*+$)|(?P<name>(?<![^/])\*+(?![^/]))|(?P<run>\*+)|(?P<one>\?)"
    r"|\[(?P<negated>[!^]?+)(?P<members>\]?+(?:\[:[a-z]+:\]|\\.|[^]\\]){0,200}+)\]|\\?(?P<literal>.)",
    re.DOTALL,
)
_MEMBER = re.compile(r"(?P<named>\[:[a-z]+:\])|\\?(?P<low>.)(?:-\\?(?P<high>.))?", re.DOTALL)
_LAST_SPACES = re.compile(r"(\\.| ++(?!\Z))| +\Z")
_WILDCARDS = {"folders": "(?:.*/)?", "rest": ".+", "name": "[^/]+", "run": "[^/]*", "one": "[^/]"}
#: NFKC would turn a full-width slash, star or bracket in a name into the real thing, and so break a pattern.
_SET_APART = {
    code: 0xF0000 + code
    for code in (*range(0x2000, 0x2200), *range(0x3300, 0x3400), *range(0xFE00, 0xFF60))
    if not set(unicodedata.normalize("NFKC", chr(code))).isdisjoint("/*?[]\\!#")
}
_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_nl = True


def folded(text: str) -> str:
    """Return the form in which names are equal whatever their case or Unicode composition."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text.translate(_SET_APART)).casefold()


def escaped(path: str) -> str:
    """Return a pattern that matches exactly this path."""
    return re.sub(r"([^\w/])", r"\\\1", folded(path))


class Patterns:
    """A list of patterns, of which the last match decides. A malformed one raises ValueError.

    With `as_git`, letter case counts, `./` has no special meaning, and a malformed pattern matches nothing.
    """

    def __init__(self, lines: Iterable[str], *, as_git: bool = False) -> None:
        self._fold = not as_git
        self._verdicts: list[bool] = []
        self._set = re2.Set.FullMatchSet(_OPTIONS)
        expressions = []
        for line in lines:
            pattern = _LAST_SPACES.sub(r"\1", line if as_git else re.sub(r"^(!?)\./", r"\1/", folded(line)))
            if not pattern or pattern.startswith("#"):
                continue
            expression = _expression(pattern.removeprefix("!"))
            try:
                self._set.Add(expression)
            except re2.error:
                if as_git:
                    continue
                raise ValueError(f"The pattern {quoted(line)} is malformed. Check its [brackets].") from None
            expressions.append(expression)
            self._verdicts.append(not pattern.startswith("!"))
        try:
            self._set.Compile()
            self._any_line = re2.compile(b"(?m)^(?:%b)$" % b"|".join(expressions), _OPTIONS)
        except re2.error:
            raise ValueError("The patterns are too many or too long. Give fewer.") from None

    def verdict(self, path: str) -> bool | None:
        """Return True for a match, False for a match of a `!` pattern, and None for neither."""
        found = self._set.Match(self._subject(path))
        return self._verdicts[max(found)] if found else None

    def verdicts(self, prefix: str, names: Sequence[str]) -> dict[str, bool]:
        """Return the verdict for each name in a folder that has one. For most folders, one scan rules out all names."""
        lines = self._subject(prefix + f"\0{prefix}".join(names)).replace(b"\0", b"\n")
        if not names or not self._any_line.search(lines):
            return {}
        matches = zip(names, map(self._set.Match, lines.split(b"\n")), strict=True)
        return {name: self._verdicts[max(found)] for name, found in matches if found}

    def _subject(self, path: str) -> bytes:
        return (folded(path) if self._fold else path).encode(errors="replace").replace(b"\n", b"?")


def _expression(pattern: str) -> bytes:
    body = pattern.removesuffix("/")
    start = "" if "/" in body else _WILDCARDS["folders"]
    end = "/" if pattern.endswith("/") else "/?"
    return (start + _TOKEN.sub(_translated, body.removeprefix("/")) + end).encode(errors="replace")


def _translated(token: re.Match[str]) -> str:
    if token["literal"]:
        return re.escape(token["literal"])
    if token["members"] is not None:
        members = _MEMBER.sub(_member, token["members"])
        return f"[^/{members}]" if token["negated"] else f"[{members}]"
    return _WILDCARDS[str(token.lastgroup)]


def _member(member: re.Match[str]) -> str:
    return member["named"] or "-".join(rf"\x{{{ord(each):x}}}" for each in member.group("low", "high") if each)
