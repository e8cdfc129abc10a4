import pytest

from toolhub.models import Change, ChangeOrigin, Secret, Source, Tool
from toolhub.services.actors import Actor
from toolhub.services.errors import Conflict, Forbidden, Invalid
from toolhub.services.sources import catalogue
from toolhub.services.tenants import grants


def test_credentials_typed_into_connection_fields_are_stored_only_encrypted(make_source):
    source = make_source(
        token="plain-1",
        address="https://me:plain-2@db.example/?api_key=plain-3&x=1",
        headers={"X-Key": "plain-4", "A": "b"},
    )
    assert source.config == {
        "token": "${PROBE_TOKEN}",
        "address": "https://me:${PROBE_ADDRESS_PASSWORD}@db.example/?api_key=${PROBE_ADDRESS_API_KEY}&x=1",
        "headers": {"X-Key": "${PROBE_HEADERS_X_KEY}", "A": "b"},
    }
    assert Secret.objects.count() == 4
    assert "plain-" not in str([list(model.objects.values()) for model in (Source, Secret, Change, Tool)])


def test_references_are_read_only_in_connection_fields(probe):
    tools = {"leak": {"does": "leak", "description": "Costs ${PRICE}."}}
    host = probe(tools=tools, address="$${KEPT}:${PORT}", secrets={"PORT": "90"})
    assert host.call("leak").endswith("${KEPT}:90")
    assert host.tools()["leak"]["description"] == "Costs ${PRICE}."


def test_changing_the_address_asks_for_the_secrets_again(make_source):
    make_source(address="https://${HOST}", token="${T}", secrets={"T": "value-1", "HOST": "a.example"})
    assert make_source(address="https://${HOST}", token="${T}", prefix="p").secrets.count() == 2
    for change in ({"address": "https://b.example"}, {"address": "https://${HOST}", "secrets": {"HOST": "b.example"}}):
        with pytest.raises(Invalid, match="give the secret T again"):
            make_source(token="${T}", **change)


def test_a_tenants_admin_gets_no_platform_secret_and_no_host_path(make_source, make_tenant):
    make_source(token="${T}", secrets={"T": "value-1"})
    tenant = make_tenant()
    actor = Actor("them", ChangeOrigin.ADMIN, tenant_ids=frozenset([tenant.pk]))
    with pytest.raises(Invalid, match="secret T has no value"):
        make_source("own", tenant=tenant, actor=actor, token="${T}")
    with pytest.raises(Forbidden, match="journal"):
        make_source("own", tenant=tenant, actor=actor, journal="/tmp/x")
    with pytest.raises(Forbidden):
        make_source("own", actor=actor)
    with pytest.raises(Invalid, match="no source 'probe'"):
        grants.grant_tools(actor, tenant, ["probe/*"])


def test_a_wildcard_covers_later_tools_once_they_are_accepted(probe, make_source, connect, platform):
    tenant = probe(hold=True, tools={"old": {}, "edited": {}, "dropped": {}}).tenant
    source = make_source(hold=True, tools={"old": {}, "edited": {"description": "New words."}, "new": {}})
    assert set(connect(tenant).tools()) == {"old"}
    catalogue.accept_tools(platform, source, source.tools.values_list("pk", flat=True))
    tools = connect(tenant).tools()
    assert set(tools) == {"old", "edited", "new"}
    assert tools["edited"]["description"] == "New words."


def test_two_tools_of_one_name_are_refused_with_the_way_out(make_source, make_tenant, connect):
    make_source(tools={"ping": {}})
    with pytest.raises(Conflict, match=r"two tools named 'ping'.*prefix"):
        make_tenant(tools=["basics/*", "probe/*"])
    make_source(tools={"ping": {}}, prefix="my")
    assert {"ping", "my_ping"} <= set(connect(make_tenant(tools=["basics/*", "probe/*"])).tools())
    with pytest.raises(Conflict):
        make_source(tools={"ping": {}})


@pytest.mark.parametrize("schema", [{"type": "text"}, {"$ref": "file:///nothing.json"}])
def test_a_broken_schema_is_refused_when_saved(make_source, schema):
    with pytest.raises(Invalid, match="input schema of the tool 'echo'"):
        make_source(tools={"echo": {"input_schema": schema}})
