"""Toolhub as an OAuth client: how a source gets, renews and revokes the tokens that it sends."""
