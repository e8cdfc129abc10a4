import sys
from pathlib import Path

import pytest

from tests.support.clients import LEGACY
from tests.support.processes import PROJECT

SUPPORT = str(PROJECT / "tests/support")


@pytest.fixture
def make_upstream(make_source):
    """Hosts upstream.py, confined, with the secret `s3cret-token`."""

    def make_upstream(revision=LEGACY, name="up", env=(), mounts=(), **settings):
        return make_source(
            name,
            kind="mcp",
            command=sys.executable,
            args=[str(Path(__file__).with_name("upstream.py")), revision],
            env={"PYTHONPATH": SUPPORT, "API_TOKEN": "s3cret-token", **dict(env)},
            mounts=[SUPPORT, *mounts],
            **settings,
        )

    return make_upstream


@pytest.fixture
def hosted(make_upstream, make_tenant, connect):
    """Return the Endpoint of a new tenant that has all of a new upstream."""

    def hosted(revision=LEGACY, **settings):
        source = make_upstream(revision, **settings)
        endpoint = connect(make_tenant(tools=["up/*"]))
        endpoint.source = source
        return endpoint

    return hosted
