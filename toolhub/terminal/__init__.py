"""The terminal's MCP client: `tools`, `call`, `chat` and `stdio --url`. It needs no installation, Django or POSIX."""

from typing import Any


class ClientError(Exception):
    """A failure whose message is fit to show: it says what was wrong and what to do next."""


def dig(value: Any, *path: str) -> Any:
    """Return what stands at a path in JSON that nobody has checked; None if nothing does."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
