"""A member of a tenant, with a browser and a host."""

from django.contrib.auth.models import User
from django.test import Client

from tests.support.clients import Endpoint
from toolhub.models import ChangeOrigin, Membership
from toolhub.services.actors import Actor
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import keys


class Member:
    """Logged in to the members' site, with a host that holds a key of their own."""

    def __init__(self, server, tenant, name, role):
        self.user = User.objects.create(username=name)
        self.membership = Membership.objects.create(tenant=tenant, user=self.user, role=role)
        self.browser, self.page = Client(), f"/me/t/{tenant.slug}/credentials/"
        self.browser.force_login(self.user)
        token = keys.create_own_key(Actor.of_user(self.user, ChangeOrigin.MEMBER), tenant, NewKey()).token
        self.host = Endpoint(f"{server.url}/t/{tenant.slug}/mcp", token)

    def give(self, source, **values):
        fields = {f"source{source.pk}.{name}": value for name, value in values.items()}
        return self.browser.post(self.page, {"source": source.name, **fields})

    def wish(self, source, wish):
        return self.browser.post(self.page, {"source": source.name, "wish": wish})
