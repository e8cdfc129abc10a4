"""Turns the MCP servers in a host's configuration file into sources. `importing` is the way in."""
