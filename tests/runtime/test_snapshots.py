"""Tenants on the same terms share offers and settings in memory. Nothing else may pass between them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from tests.support.web import WebService, reply
from toolhub.guards.secrets import encryption
from toolhub.runtime.snapshot_loader import SnapshotLoader
from toolhub.services.inputs.tenants import GrantTerms
from toolhub.services.tenants import grants

WHO = {"who": {"description": "Says who calls.", "path": "/who"}}


@pytest.fixture
def web():
    with WebService(lambda request: reply({"call": len(web.requests)}, set_cookie="seen=1")) as web:
        yield web


@pytest.fixture
def make_crm(web, make_source):
    def make_crm(**data):
        usual = {"base_url": web.url, "allow_private_network": True, "headers": {"X-Token": "${TOKEN}"}, "tools": WHO}
        return make_source("crm", kind="http", **usual | data)

    return make_crm


def test_a_shared_granted_tool_shares_no_connection_result_or_rate(make_crm, make_tenant, connect, platform, web):
    make_crm(secrets={"TOKEN": "token-of-all"})
    tenants = [make_tenant(tools=["crm/*"]) for _ in range(2)]
    for tenant in tenants:
        grants.update_grant(platform, grants.find_grant(tenant, "crm/who"), GrantTerms(rate_limit="2/day"))
    loader = SnapshotLoader()
    one, other = (loader.load_tenant(each.pk).tools["who"] for each in tenants)
    assert one is other
    answers = set()
    for host in map(connect, tenants):
        answers |= {host.call("who"), host.call("who")}
        assert host.try_call("who").status_code == 429
    ports = [each.client_port for each in web.requests]
    assert ports[0] == ports[1] != ports[2] == ports[3]
    assert len(answers) == 4
    assert "cookie" not in web.requests[2].headers


def test_sources_that_differ_only_in_a_secret_keep_their_own(make_crm, make_tenant, connect, platform, web):
    tenants = [make_tenant() for _ in range(2)]
    for tenant in tenants:
        make_crm(tenant=tenant, secrets={"TOKEN": f"token-of-{tenant.slug}"})
        grants.grant_tools(platform, tenant, ["crm/*"])
    for host in [*map(connect, tenants)] * 2:
        host.call("who")
        assert web.last.headers["x-token"] == f"token-of-{host.tenant.slug}"


def test_a_granted_tool_that_takes_a_credential_or_other_fixed_arguments_is_not_shared(
    make_crm, make_source, make_tenant, platform
):
    make_crm(headers={"X-Token": "${tenant.TOKEN}"})
    make_source(tools={"echo": {"input_schema": {"type": "object", "properties": {"a": {}}}}})
    tenants = [make_tenant(tools=["crm/*", "probe/*"]) for _ in range(2)]
    for tenant, value in zip(tenants, (1, True), strict=True):
        grants.update_grant(platform, grants.find_grant(tenant, "probe/echo"), GrantTerms(fixed_arguments={"a": value}))
    loader = SnapshotLoader()
    tools = [loader.load_tenant(each.pk).tools for each in tenants]
    assert [each["who"].source.tenant[0] for each in tools] == [each.pk for each in tenants]
    assert [type(each["echo"].fixed_arguments["a"]) for each in tools] == [int, bool]


@pytest.mark.parametrize("moment", range(1, 7))
@pytest.mark.once
def test_a_change_during_a_load_never_pairs_a_secret_with_another_address(make_source, make_tenant, moment):
    make_source(address="https://old.example", token="secret-of-old")
    tenant, statements = make_tenant(tools=["probe/*"]), []

    def change_first(execute, *statement):
        statements.append(statement)
        if len(statements) == moment:
            with ThreadPoolExecutor(1) as admin:
                admin.submit(make_source, address="https://new.example", token="secret-of-new").result()
        return execute(*statement)

    with connection.execute_wrapper(change_first):
        source = SnapshotLoader().load_tenant(tenant.pk).tools["echo"].source
    assert (source.config["address"], *map(encryption.decrypt, source.secrets.values())) in [
        (f"https://{age}.example", f"secret-of-{age}") for age in ("old", "new")
    ]
