import pytest


@pytest.fixture(autouse=True)
def _one_address(settings, server):
    settings.TOOLHUB_PUBLIC_URL = server.url
