"""Works out what text a line must hold in order to match a search.

It may ask for too little, never for too much: syntax that it does not know asks for nothing.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import stringzilla  # type: ignore[import-not-found]

from toolhub.kinds.files.encoding import spellings

_MAX_NESTING = 20
_TOKEN = re.compile(
    r"(?P<open>\((?:\?(?:[imsU-]*:|P?<\w+>)|(?!\?)))|(?P<close>\))|(?P<bar>\|)"
    r"|(?P<optional>[*?]\??|\{0(?:,\d*)?\}\??)|(?P<repeated>\+\??|\{[1-9]\d*(?:,\d*)?\}\??)"
    r"|(?P<other>[.^$]|\\[bBdDsSwWAzt]|\\[pP](?:[A-Z]|\{\^?\w+\})|\\x(?:[0-9a-fA-F]{2}|\{[0-9a-fA-F]+\})"
    r"|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|\[(?!:)|[^]\[\\])*+\])"
    r"|(?P<flags>\(\?[imsU-]*\))|\\(?P<escaped>[ -/:-@\[-`{-~])|(?P<literal>[^\\\[(])|(?P<unknown>.)",
    re.DOTALL,
)


class Several(NamedTuple):
    """All of the parts are needed, or else any one."""

    every: bool
    parts: tuple["Need", ...]


#: Bytes are case-folded text of at least three bytes.
Need = bytes | Several


class _Unknown(Exception):
    pass


def need_of(keyword: str, regex: bool) -> Need | None:
    """None when any line might match."""
    if not regex:
        return _any(map(_text, spellings(keyword)))
    try:
        # Flags match nothing, and a repetition after them belongs to what came before.
        return _group((each for each in _TOKEN.finditer(keyword) if each.lastgroup != "flags"), 0)
    except _Unknown:
        return None


def _group(tokens: Iterator[re.Match[str]], depth: int) -> Need | None:
    # A character is a str until its run is known, and None stands between runs.
    branches: list[list[str | Need | None]] = [[]]
    for token in tokens:
        items, kind = branches[-1], token.lastgroup
        if kind == "unknown" or depth > _MAX_NESTING:
            raise _Unknown
        if kind == "close":
            break
        if kind == "bar":
            branches.append([])
        elif kind == "open":
            items.append(_group(tokens, depth + 1))
        elif kind in ("optional", "repeated"):
            if not items or items[-1] == "":
                raise _Unknown
            items[-1:] = [None if kind == "optional" else items[-1], None, ""]
        else:
            items.append(token["escaped"] or token["literal"])
    return _any(map(_sequence, branches))


def _sequence(items: list[str | Need | None]) -> Need | None:
    needs, run = [], ""
    for item in [*items, None]:
        if isinstance(item, str):
            run += item
        else:
            needs += [_text(run), item]
            run = ""
    parts = tuple(each for each in needs if each)
    return Several(True, parts) if parts else None


def _any(needs: Iterable[Need | None]) -> Need | None:
    given = list(needs)
    parts = tuple(each for each in given if each)
    return Several(False, parts) if len(parts) == len(given) else None


def _text(text: str) -> bytes | None:
    folded: bytes = stringzilla.utf8_uncased_fold(text.encode(errors="replace"))
    return folded if len(folded) >= 3 else None
