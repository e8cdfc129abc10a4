import itertools

import httpx2
import pytest
from django.contrib.auth.models import User
from django.test import Client

from toolhub.models import Membership


@pytest.fixture
def log_in(platform):
    """Return a client for a new platform admin or, given tenants, for a new admin of those."""

    numbers = itertools.count()

    def log_in(*tenants):
        user = User.objects.create(username=f"person{next(numbers)}", is_superuser=not tenants)
        for tenant in tenants:
            Membership.objects.create(tenant=tenant, user=user, role="admin")
        client = Client()
        client.force_login(user)
        return client

    return log_in


@pytest.fixture
def admin(log_in):
    return log_in()


@pytest.fixture
def download(server):
    """Fetches from the real server, in a client's session."""

    def download(client, path):
        return httpx2.get(server.url + path, cookies={name: each.value for name, each in client.cookies.items()})

    return download
