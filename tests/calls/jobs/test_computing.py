"""A job has a compute pool wherever it runs: in the server, or in one of a Celery worker's processes."""

import pytest

from tests.support.web import WebService, reply


@pytest.fixture
def web():
    with WebService(lambda request: reply({"items": [{"id": number} for number in range(50_000)]})) as web:
        yield web


def test_a_job_checks_costly_arguments_and_selects_within_a_budget(web, make_source, make_tenant, connect):
    schema = {"type": "object", "properties": {"v": {"type": "array", "uniqueItems": True}}}
    tools = {
        "large": {"method": "POST", "path": "/", "input_schema": schema, "select": "items[?id > `49997`].id"},
        "doubling": {"path": "/", "select": "length(" + "to_string([" * 40 + "@" + "])" * 40 + ")"},
    }
    make_source("api", kind="http", base_url=web.url, allow_private_network=True, tools=tools)
    tenant = make_tenant(tools=["api/*"])
    tenant.grants.update(slow=True)
    host = connect(tenant)
    assert "takes too much time or memory" in host.error("doubling")
    assert host.call("large", v=[{"a": number} for number in range(5000)]) == "[49998,49999]"
    assert tenant.jobs.count() == 2
