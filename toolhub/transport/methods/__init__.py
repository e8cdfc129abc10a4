"""The MCP methods. Importing this package fills the table."""

from toolhub.transport.methods import content, lifecycle, subscriptions, tasks, tools
from toolhub.transport.methods.table import NOTIFICATIONS, REQUESTS

__all__ = ["NOTIFICATIONS", "REQUESTS", "content", "lifecycle", "subscriptions", "tasks", "tools"]
