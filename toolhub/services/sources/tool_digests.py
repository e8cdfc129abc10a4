"""Ties the acceptance of a tool, or the confirmation of its claim, to the definition that was looked at."""

import hashlib
import json
from collections.abc import Iterable

from toolhub.models import Tool
from toolhub.services.errors import Conflict


def digest_of(tools: Iterable[Tool]) -> str:
    return hashlib.sha256(json.dumps([(each.definition, each.proposed) for each in tools]).encode()).hexdigest()


def require_unchanged(tools: Iterable[Tool], digest: str, *path: str) -> None:
    if digest_of(tools) != digest:
        raise Conflict("The source has changed this since it was shown. Look at it again.", *path)
