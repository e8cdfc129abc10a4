"""The MCP endpoint. HTTP, SSE and stdio all feed one table of methods, which calls the pipeline."""
