"""One row of the call log, before it is stored."""

from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class LogEntry:
    """A row of the call log that may not be stored yet."""

    at: float
    tenant_id: int | None
    key_id: int | None
    caller: str
    tool: str
    arguments: str
    outcome: str
    message: str = ""
    duration_ms: float = 0
    count: int = 1
    id: int | None = None
    parent_id: int | None = None
    #: This much of `count` has been added to the Usage sums.
    counted: int = 0
