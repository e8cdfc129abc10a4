import httpx2
import pytest

from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import keys

_http = httpx2.Client(timeout=60)


class Api:
    """The REST API of a real server, with one key. Each request asserts its status and answers the body."""

    def __init__(self, server, token):
        self.url, self.token = f"{server.url}/api/v1/", token

    def send(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        return _http.request(method, self.url + path, headers=headers | options.pop("headers", {}), **options)

    def __call__(self, request, body=None, status=None):
        response = self.send(*request.split(" "), json=body)
        assert response.status_code == status if status else response.is_success, response.text
        return response.json() if response.content else None

    def refused(self, request, body=None, status=400):
        """The problems, by field."""
        return {each["field"]: each["message"] for each in self(request, body, status)["problems"]}

    def listed(self, path, field):
        return [each[field] for each in self(f"GET {path}")["results"]]


@pytest.fixture
def api_with(server):
    return lambda token: Api(server, token)


@pytest.fixture
def api_of(api_with, platform):
    return lambda tenant: api_with(keys.create_key(platform, tenant, NewKey(), provisioning=True).token)


@pytest.fixture
def api(api_of):
    return api_of(None)
