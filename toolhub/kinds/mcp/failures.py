"""The ways in which a request to a server fails."""

from toolhub.contracts import ProtocolError, ToolError


class ConnectionLost(ToolError):
    """The server could not be reached, or did not finish its answer."""


class Unrecoverable(ConnectionLost):
    """A failure that another transport or revision would not avoid."""


class SessionLost(ConnectionLost):
    """The server no longer knows the session or its revision, and did not carry out the request."""


class Unsupported(ProtocolError):
    """The server has no such method."""


NOT_MCP = "The server's answer is not MCP. Check the source's address."


def lost(error: BaseException) -> ConnectionLost:
    """Describe a link's failure, in words that reveal nothing of the request."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    kind = type(error) if isinstance(error, ConnectionLost) else ConnectionLost
    return kind(str(error) if isinstance(error, ToolError) else NOT_MCP)
