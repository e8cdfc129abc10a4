"""What the log keeps of a caller's text: short, storable and without secrets."""

import functools
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from toolhub.guards.masking import MASK, Redactor, is_secret_name, mask_likely_secrets

MAX_VALUE = 200
MAX_ARGUMENTS = 1000
MAX_MESSAGE = 500
_MAX_ITEMS = 20
_MAX_DEPTH = 3
_LONGEST_SECRET = 5000
#: Masking looks this far past a cut, so that it knows a secret which the cut would split.
_LOOK_AHEAD = 200


def of_text(text: str, limit: int = MAX_MESSAGE) -> str:
    masked = mask_likely_secrets(text[: limit + _LOOK_AHEAD]).replace("\0", "\\0")
    if not masked.isascii():
        # No database takes half of a surrogate pair, and one such row would hold up the whole log.
        masked = masked.encode(errors="replace").decode()
    return masked if len(text) <= limit else masked[:limit] + "…"


def of_error(text: str, arguments: Any) -> str:
    """A tool's error may repeat what it was given, so the arguments that are masked are masked here too."""
    secrets = islice(_secrets_in(arguments, _MAX_DEPTH), _MAX_ITEMS)
    return of_text(Redactor(secrets).text(text[: MAX_MESSAGE + _MAX_ITEMS * _LONGEST_SECRET]))


def _secrets_in(value: Any, depth: int) -> Iterator[str]:
    if type(value) is dict and depth:
        for name, each in islice(value.items(), _MAX_ITEMS):
            if type(each) is str and _name(name[: MAX_VALUE + _LOOK_AHEAD])[1]:
                yield each[:_LONGEST_SECRET]
            yield from _secrets_in(each, depth - 1)
    elif type(value) is list and depth:
        for each in value[:_MAX_ITEMS]:
            yield from _secrets_in(each, depth - 1)


def of_arguments(arguments: Any) -> str:
    text = msgspec.json.encode(_shortened(arguments, _MAX_DEPTH)).decode()
    return text if len(text) <= MAX_ARGUMENTS else text[:MAX_ARGUMENTS] + "…"


def _shortened(value: Any, depth: int) -> Any:
    if type(value) is str:
        return of_text(value, MAX_VALUE)
    if type(value) is dict and depth:
        shortened = {}
        for name, each in islice(value.items(), _MAX_ITEMS):
            shown, secret = _name(name[: MAX_VALUE + _LOOK_AHEAD])
            shortened[shown] = MASK if secret else _shortened(each, depth - 1)
        return shortened
    if type(value) is list and depth:
        return [_shortened(each, depth - 1) for each in value[:_MAX_ITEMS]] + ["…"] * (len(value) > _MAX_ITEMS)
    return "…" if type(value) in (dict, list) else value


@functools.lru_cache(maxsize=4096)
def _name(name: str) -> tuple[str, bool]:
    return of_text(name, MAX_VALUE), is_secret_name(name)
