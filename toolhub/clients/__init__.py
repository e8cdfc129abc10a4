"""Toolhub as a client of MCP servers. Nothing here needs an installation, Django or POSIX."""


class ClientError(Exception):
    """A failure whose message is fit to show: it says what was wrong and what to do next."""
