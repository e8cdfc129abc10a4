"""The pieces that admin pages are made of, and their addresses."""

from django.db.models import Model

from toolhub.web.parts import *  # noqa: F403
from toolhub.web.parts import address


def url(page: str, /, *rows: Model | int | str, **query: object) -> str:
    return address(f"admin:{page}", *rows, **query)
