"""Merges what a form's user changed into what is stored now, so that a page left open undoes nobody's work."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from toolhub.contracts import JsonObject
from toolhub.services.errors import FieldPath
from toolhub.web.forms.fields import ABSENT
from toolhub.web.forms.reading import MAX_SHOWN
from toolhub.web.sealing import seal, unseal


@dataclass(frozen=True)
class Clash:
    """A value that the user and someone else both changed, and differently."""

    path: FieldPath
    theirs: Any

    @property
    def digest(self) -> str:
        return digest_of([self.path, _canonical(self.theirs)])


@dataclass(frozen=True)
class Baseline:
    """What was stored when a form was first shown. It travels with the form."""

    values: JsonObject
    #: These are the digests of the clashes that the user has been told of, and may now override.
    told: tuple[str, ...] = ()
    #: This is the digest of the form's schema, if that can change while a page is open.
    schema: str = ""

    def sealed(self, context: str) -> str:
        """A text that is too long to show does not travel either. Its digest does."""
        long = {name: digest_of(each) for name, each in self.values.items() if _is_long(each)}
        return seal(json.dumps([self.values | dict.fromkeys(long), long, self.told, self.schema]).encode(), context)

    @classmethod
    def unsealed(cls, sealed: str, context: str, stored: JsonObject) -> Self | None:
        if (content := unseal(sealed, context)) is None:
            return None
        values, long, told, schema = json.loads(content)
        for name, digest in long.items():
            # The stand-in for a text that has been replaced since is never saved, since it differs from what is stored.
            values[name] = stored[name] if digest_of(stored.get(name)) == digest else digest.ljust(MAX_SHOWN + 1)
        return cls(values, tuple(told), schema)


def merge(shown: Any, mine: Any, theirs: Any) -> Any:
    """Return `theirs` with the changes from `shown` to `mine`. Where the two clash, `mine` wins."""
    if _same(mine, shown):
        return theirs
    if _same(theirs, shown) or not _are_mappings(shown, mine, theirs):
        return mine
    merged = {key: merge(*values) for key, values in _by_key(shown, mine, theirs)}
    return {key: each for key, each in merged.items() if each is not ABSENT}


def clashes(shown: Any, mine: Any, theirs: Any, path: FieldPath = ()) -> Iterator[Clash]:
    if _same(mine, shown) or _same(theirs, shown) or _same(mine, theirs):
        return
    if not _are_mappings(shown, mine, theirs):
        yield Clash(path, theirs)
        return
    for key, (was, my, their) in _by_key(shown, mine, theirs):
        yield from clashes(was, my, their, (*path, key))


def _are_mappings(shown: Any, mine: Any, theirs: Any) -> bool:
    return isinstance(mine, dict) and isinstance(theirs, dict) and (shown is ABSENT or isinstance(shown, dict))


def _by_key(shown: Any, mine: JsonObject, theirs: JsonObject) -> Iterator[tuple[str, list[Any]]]:
    for key in theirs | mine:
        yield key, [ABSENT if each is ABSENT else each.get(key, ABSENT) for each in (shown, mine, theirs)]


def _same(one: Any, other: Any) -> bool:
    """Python alone would take 1 for true."""
    return bool(one == other) and _canonical(one) == _canonical(other)


def _canonical(value: Any) -> str:
    return "" if value is ABSENT else json.dumps(value, sort_keys=True)


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _is_long(value: Any) -> bool:
    return isinstance(value, str) and len(value) > MAX_SHOWN
