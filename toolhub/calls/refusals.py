"""A request that Toolhub turns away before any tool runs."""

from toolhub.models import Outcome


class Refusal(Exception):
    """`message` is for the caller. `reason`, for the log, may tell more."""

    def __init__(self, outcome: Outcome, message: str, *, reason: str = "", retry_after: float = 0) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.message = message
        self.reason = reason or message
        self.retry_after = retry_after


class Unavailable(Exception):
    """Toolhub cannot safely serve just now. The message is for the caller."""
