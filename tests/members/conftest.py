"""The members' site is tested with the same tenant, member and host as the authorization server."""

from tests.oauth.conftest import app, member, one_address, person, tenant

__all__ = ["app", "member", "one_address", "person", "tenant"]
