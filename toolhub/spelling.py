"""Words for messages: the name that someone probably meant, their text, counts and lists."""

import difflib
import heapq
import re
from collections.abc import Iterable, Sequence

_LONGEST_NAME = 200
#: difflib takes a second over many thousand names, so it gets those that share the most pairs of letters.
_COMPARED = 100


def skeleton(name: str) -> str:
    """The name without case or separators, so that `dryRun` equals `dry_run`."""
    return re.sub(r"[-_ ]", "", name).casefold()


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that names the near miss; empty when there is none."""
    wanted, names = skeleton(name[:_LONGEST_NAME]), list(known)
    if len(names) > _COMPARED:
        pairs = re.compile("|".join(re.escape(wanted[at : at + 2]) for at in range(len(wanted))))
        names = heapq.nlargest(_COMPARED, names, key=lambda each: 4 * len(pairs.findall(each.lower())) - len(each))
    by_skeleton = {skeleton(each): each for each in names}
    nearest = difflib.get_close_matches(wanted, by_skeleton, n=1, cutoff=0.7)
    return f" Did you mean '{by_skeleton[nearest[0]]}'?" if nearest else ""


def quoted(text: str, limit: int = 80) -> str:
    """Someone's text in quotes, short enough for a message."""
    return f"'{text}'" if len(text) <= limit else f"'{text[:limit]}…'"


def some_of(names: Sequence[object], most: int = 10) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
