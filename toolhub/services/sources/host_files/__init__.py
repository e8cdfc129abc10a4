"""Turns the MCP servers in a host's configuration file into sources. Start reading at `importing`."""
