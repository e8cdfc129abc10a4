import itertools

import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.support.sign_in import SigningIn
from toolhub.models import Membership


@pytest.fixture(autouse=True)
def one_address(settings, server):
    """Pages that are served in this process and the shared server speak for one installation."""
    settings.TOOLHUB_PUBLIC_URL = server.url


@pytest.fixture
def tenant(make_tenant):
    return make_tenant(name="Acme", tools=["basics/*", "files/*"], roots={"notes": {"writable": True}})


@pytest.fixture
def person(platform):
    """Return the browser of a new person who is logged in, and a member of these tenants."""
    numbers = itertools.count()

    def person(*tenants, role="member", **fields):
        browser = Client()
        browser.user = User.objects.create(username=f"person{next(numbers)}", **fields)
        for tenant in tenants:
            Membership.objects.create(tenant=tenant, user=browser.user, role=role)
        browser.force_login(browser.user)
        return browser

    return person


@pytest.fixture
def member(person, tenant):
    return person(tenant)


@pytest.fixture
def app(server, tenant, member):
    """A host that has registered, and whose user is a member."""
    return SigningIn(server, tenant, member)
