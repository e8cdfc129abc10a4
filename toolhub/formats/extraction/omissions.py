"""Collects what a document's text leaves out, so that reads and searches can name it."""

from toolhub.wording import some_of

#: The extractor exits with this status when it has printed a Refusal.
REFUSED_STATUS = 3
HAS_PASSWORD = "This document has a password. Save a copy without one."
_MAX_NAME_CHARACTERS = 40


class Refusal(Exception):
    """A document cannot be read, for a reason that the caller may be told."""


class Omissions:
    def __init__(self) -> None:
        self._places: dict[str, list[int | str]] = {}

    def __bool__(self) -> bool:
        return bool(self._places)

    def add(self, what: str, place: int | str | None = None) -> None:
        """Note something that is left out, with its page number or its sheet's name if it has one."""
        places = self._places.setdefault(what, [])
        if place is not None and place not in places[-1:]:
            places.append(place)

    def phrase(self) -> str:
        """Return a phrase such as "pictures; hidden sheets (Costs, Notes)"."""
        return "; ".join(f"{what} ({_listed(places)})" if places else what for what, places in self._places.items())


def _listed(places: list[int | str]) -> str:
    """Join places with commas. Consecutive numbers become a range."""
    names: list[str] = []
    for before, place in zip([None, *places], places, strict=False):
        if isinstance(place, int) and before == place - 1:
            names[-1] = f"{names[-1].partition('-')[0]}-{place}"
        else:
            names.append(" ".join(str(place).split())[:_MAX_NAME_CHARACTERS])
    return some_of(names)
