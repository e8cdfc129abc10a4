"""Toolhub as an OAuth authorization server for hosts. The consent page is on the members' site."""
