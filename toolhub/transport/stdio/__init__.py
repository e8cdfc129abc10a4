"""MCP over standard input and output, for `toolhub stdio --root`."""
