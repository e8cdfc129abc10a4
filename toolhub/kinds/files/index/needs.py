"""Works out what text a line must hold in order to match a search.

It may require too little, but never too much: syntax that it does not know requires nothing.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import stringzilla  # type: ignore[import-not-found]

from toolhub.formats.encodings import spellings

_MAX_NESTING = 20
_MAX_TEXTS = 8
#: Each required text of two bytes costs 128 lookups, and many of them together rule out nothing.
_MAX_PAIRS = 32
#: To RE2, braces around any other digits are plain text.
_COUNT = "[1-9][0-9]{0,8}"
_TOKEN = re.compile(
    r"(?P<open>\((?:\?(?:[imsU-]*:|P?<\w+>)|(?!\?)))|(?P<close>\))|(?P<bar>\|)"
    rf"|(?P<optional>[*?]\??|\{{0(?:,\d*)?\}}\??)|(?P<repeated>\+\??|\{{{_COUNT}(?:,(?:{_COUNT})?)?\}}\??)"
    r"|(?P<other>[.^$]|\\[bBdDsSwWAzt]|\\[pP](?:[A-Z]|\{\^?\w+\})|\\x(?:[0-9a-fA-F]{2}|\{[0-9a-fA-F]+\})"
    r"|\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|\[(?!:)|[^]\[\\])*+\])"
    r"|(?P<flags>\(\?[imsU-]*\))|\\(?P<escaped>[ -/:-@\[-`{-~])|(?P<literal>[^\\\[(])|(?P<unknown>.)",
    re.DOTALL,
)


class Combination(NamedTuple):
    """A combination of needs. With `every` all of them must be met, and otherwise any one."""

    every: bool
    parts: tuple["Need", ...]


#: A plain need is a case-folded text of at least two bytes.
Need = bytes | Combination
#: An item is what is known of a part of an expression: all the texts that it can match, or only what they need.
_Item = set[str] | Need | None


class _Unknown(Exception):
    pass


def need_of(keyword: str, regex: bool) -> Need | None:
    """Return what a matching line must hold, or None if any line might match."""
    if "\n" in keyword:
        return None
    if not regex:
        return _need(set(spellings(keyword)))
    try:
        # Flags match nothing, and a repetition after them belongs to what came before.
        need = _need(_group((each for each in _TOKEN.finditer(keyword) if each.lastgroup != "flags"), 0))
    except _Unknown:
        return None
    return need if need and _pairs_in(need) <= _MAX_PAIRS else None


def _group(tokens: Iterator[re.Match[str]], depth: int) -> _Item:
    branches: list[list[_Item]] = [[]]
    repeatable = False
    for token in tokens:
        items, kind = branches[-1], token.lastgroup
        if kind == "unknown" or depth > _MAX_NESTING or (kind in ("optional", "repeated") and not repeatable):
            raise _Unknown
        repeatable = kind not in ("bar", "optional", "repeated")
        if kind == "close":
            break
        if kind == "bar":
            branches.append([])
        elif kind == "open":
            items.append(_group(tokens, depth + 1))
        elif kind == "optional":
            items[-1] = items[-1] | {""} if isinstance(items[-1], set) and token[0][0] == "?" else None
        elif kind == "repeated":
            items += [None, items[-1]] if isinstance(items[-1], set) else []
        else:
            items.append({character} if (character := token["escaped"] or token["literal"]) else None)
    choices = [_sequence(items) for items in branches]
    if all(isinstance(each, set) for each in choices):
        return {text for each in choices if isinstance(each, set) for text in each}
    return _any(map(_need, choices))


def _sequence(items: list[_Item]) -> _Item:
    runs: list[_Item] = [{""}]
    for item in items:
        if isinstance(run := runs[-1], set) and isinstance(item, set) and len(run) * len(item) <= _MAX_TEXTS:
            runs[-1] = {first + second for first in run for second in item}
        else:
            runs.append(item)
    if len(runs) == 1:
        return runs[0]
    parts = tuple(filter(None, map(_need, runs)))
    return Combination(True, tuple(filter(_is_long, parts)) or parts) if parts else None


def _is_long(need: Need) -> bool:
    """Tell whether a need is longer than two bytes. Two bytes cost many lookups, and rule out little."""
    return len(need) > 2 if isinstance(need, bytes) else all(map(_is_long, need.parts))


def _pairs_in(need: Need) -> int:
    return len(need) == 2 if isinstance(need, bytes) else sum(map(_pairs_in, need.parts))


def _need(item: _Item) -> Need | None:
    return _any(map(_text, sorted(item))) if isinstance(item, set) else item


def _any(needs: Iterable[Need | None]) -> Need | None:
    given = list(needs)
    parts = tuple(each for each in given if each)
    return Combination(False, parts) if len(parts) == len(given) else None


def _text(text: str) -> bytes | None:
    folded: bytes = stringzilla.utf8_uncased_fold(text.encode(errors="replace"))
    return folded if len(folded) >= 2 else None
