"""MCP over HTTP: Streamable HTTP, the older HTTP+SSE, and the limits on a connection."""
