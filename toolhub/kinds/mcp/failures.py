"""The ways in which a request to a server fails."""

from typing import Literal

from toolhub.contracts import ProtocolError, ToolError

#: What a failure is put down to, which decides whether it counts against the source's health.
Blame = Literal["server", "credential", "request"]


class ConnectionLost(ToolError):
    """The server could not be reached, or did not finish its answer."""

    def __init__(self, message: str, blame: Blame = "server") -> None:
        super().__init__(message)
        self.blame = blame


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
    if isinstance(error, ConnectionLost):
        return type(error)(str(error), error.blame)
    return ConnectionLost(str(error) if isinstance(error, ToolError) else NOT_MCP)
