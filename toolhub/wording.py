"""Helps to word messages: suggests the name that someone probably meant, and formats quotes, counts and lists."""

import difflib
import heapq
from collections.abc import Iterable, Sequence
from itertools import pairwise

LONGEST_NAME = 200
#: The time that difflib takes grows with the cube of a name's length, so it compares only the ends of a few names.
_COMPARED_NAMES = 5
_COMPARED_CHARACTERS = 40
_SHORTLIST = 50


def skeleton(name: str) -> str:
    """Return the name without case or separators, so that `dryRun` equals `dry_run`."""
    return name.replace("_", "").replace("-", "").replace(" ", "").casefold()


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence that names the near miss, with a space before it. Return an empty text if there is none."""
    wanted = skeleton(name[:LONGEST_NAME])
    by_skeleton = {skeleton(each): each for each in known}
    pairs = set(pairwise(wanted))
    shortlist = heapq.nlargest(
        _SHORTLIST,
        by_skeleton,
        key=lambda each: (each == wanted, 4 * len(pairs.intersection(pairwise(each))) - len(each)),
    )
    closest = heapq.nlargest(_COMPARED_NAMES, shortlist, key=lambda each: _matcher(each, wanted).quick_ratio())
    scores = {each: _matcher(each, wanted).ratio() for each in closest}
    nearest = max(scores, key=scores.__getitem__, default="")
    return f" Did you mean '{by_skeleton[nearest]}'?" if scores.get(nearest, 0) >= 0.7 else ""


def did_you_mean_line(name: str, lines: str) -> str:
    """The same, for names that stand one on each line."""
    return did_you_mean(name, lines.splitlines())


def _matcher(known: str, wanted: str) -> difflib.SequenceMatcher[str]:
    return difflib.SequenceMatcher(None, known[-_COMPARED_CHARACTERS:], wanted[-_COMPARED_CHARACTERS:])


def quoted(text: str, limit: int = 80) -> str:
    """Put someone's text in quotes, cut short enough for a message."""
    return f"'{text}'" if len(text) <= limit else f"'{text[:limit]}…'"


def some_of(names: Sequence[object], most: int = 10) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
