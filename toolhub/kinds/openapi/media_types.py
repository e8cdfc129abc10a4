"""Chooses among the media types that an operation takes and gives."""

import re
from collections.abc import Collection

from toolhub.kinds.http import routes

ONE_TYPE = re.compile(r"""[\w.+-]+/[\w.+-]+(; ?[\w-]+=([\w.-]+|"[ !#-~]*"))*""", re.ASCII)
_PREFERRED = (routes.JSON, "application/merge-patch+json", "*/*", "+json", routes.FORM, routes.MULTIPART)
_MAX_ACCEPTED = 10


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def preference(media_type: str) -> int:
    """Rank a body's type: JSON comes first, then a form, then multipart."""
    return next((rank for rank, each in enumerate(_PREFERRED) if essence(media_type).endswith(each)), len(_PREFERRED))


def is_text(media_type: str) -> bool:
    return bool(re.search(r"^text/|xml|yaml|json|graphql|sql", essence(media_type)))


def accept_header(offered: Collection[str]) -> str:
    """Ask for JSON where it is offered, and otherwise for what is."""
    named = [each for each in dict.fromkeys(offered) if ONE_TYPE.fullmatch(each) or re.fullmatch(r"\w+/\*", each)]
    return min(filter(routes.is_json, named), key=len, default="") or ", ".join(named[:_MAX_ACCEPTED])
