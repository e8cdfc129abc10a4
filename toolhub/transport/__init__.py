"""The MCP endpoint: the HTTP exchange, and one table of methods that every transport uses."""
