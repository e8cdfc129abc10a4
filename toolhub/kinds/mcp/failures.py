"""The ways in which a request to a server fails."""

from toolhub.contracts import ProtocolError, ToolError


class Lost(ToolError):
    """The server could not be reached, or did not finish its answer."""


class Barred(Lost):
    """Another transport or revision would fare no better."""


class SessionLost(Lost):
    """The server no longer knows the session or its revision, and did not carry out the request."""


class Unsupported(ProtocolError):
    """The server has no such method."""


NOT_MCP = "The server's answer is not MCP. Check the source's address."


def lost(error: BaseException) -> Lost:
    """A failure of a link, in words that hold nothing of the request."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    kind = type(error) if isinstance(error, Lost) else Lost
    return kind(str(error) if isinstance(error, ToolError) else NOT_MCP)
