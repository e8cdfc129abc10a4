"""MCP's messages, revisions and sessions, whichever transport carries them."""
