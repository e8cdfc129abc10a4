"""Toolhub as a client of MCP servers. Nothing here needs an installation, Django or POSIX."""

from typing import Any


class ClientError(Exception):
    """A failure whose message is fit to show: it says what was wrong and what to do next."""


def part(value: Any, *path: str) -> Any:
    """What stands at a path in JSON that nobody has checked; None if nothing does."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
