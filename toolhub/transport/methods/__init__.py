"""The MCP methods. Importing this package fills the table."""

from toolhub.transport.methods import lifecycle, tools
from toolhub.transport.methods.table import NOTIFICATIONS, REQUESTS

__all__ = ["NOTIFICATIONS", "REQUESTS", "lifecycle", "tools"]
