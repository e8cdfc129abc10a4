"""The MCP methods. Importing this package fills the table."""

from toolhub.transport.methods import lifecycle, subscriptions, tasks, tools
from toolhub.transport.methods.table import NOTIFICATIONS, REQUEST_TYPES, REQUESTS

__all__ = ["NOTIFICATIONS", "REQUESTS", "REQUEST_TYPES", "lifecycle", "subscriptions", "tasks", "tools"]
