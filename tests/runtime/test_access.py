from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.clients import Endpoint
from tests.support.processes import eventually
from toolhub.models import ApiKey
from toolhub.runtime.snapshot_loader import SnapshotLoader
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.tenants import GrantTerms, NewKey, TenantSettings
from toolhub.services.tenants import grants, keys, tenants
from toolhub.wording import did_you_mean


def test_a_key_is_recognisable_stored_hashed_and_its_use_is_noted(host):
    assert host.token.startswith("thk_")
    assert host.token[8:] not in str(list(ApiKey.objects.values()))
    host.tools()
    eventually(lambda: ApiKey.objects.get().last_used_at)


def test_without_a_valid_key_all_tenants_look_alike(host, server, make_tenant, connect, platform):
    revoked = connect(host.tenant)
    keys.revoke_key(platform, revoked.key)
    provisioning = keys.create_key(platform, host.tenant, NewKey(), provisioning=True).token
    tokens = ["none", "thk_" + "a" * 40, connect(make_tenant()).token, revoked.token, provisioning]
    answers = set()
    for slug in (host.tenant.slug, "no-such-tenant"):
        for token in tokens:
            headers = {"Authorization": None} if token == "none" else {}
            response = Endpoint(f"{server.url}/t/{slug}/mcp", token).post("tools/list", headers=headers)
            answers.add((response.status_code, response.text, response.headers["www-authenticate"].split()[0]))
    [(status, _, challenge)] = answers
    assert (status, challenge) == (401, "Bearer")


@pytest.mark.parametrize("change", ["revoke", "suspend", "withdraw", "switch off"])
def test_a_change_reaches_every_process(host, platform, installation, change):
    replica = Endpoint(f"{installation.serve().url}/t/{host.tenant}/mcp", host.token)
    assert host.call("ping") == replica.call("ping") == "pong"
    ping = [grants.find_grant(host.tenant, "basics/ping").tool_id]
    {
        "revoke": lambda: keys.revoke_key(platform, host.key),
        "suspend": lambda: tenants.update_tenant(platform, host.tenant, TenantSettings(suspended=True)),
        "withdraw": lambda: grants.withdraw_tools(platform, host.tenant, ping),
        "switch off": lambda: grants.switch_tools(platform, host.tenant, ping, enabled=False),
    }[change]()
    eventually(lambda: all("error" in each.try_call("ping").json() for each in (host, replica)))


def test_a_new_key_works_at_once_and_sees_the_latest_grants(host, connect, platform):
    host.call("ping")
    grants.grant_tools(platform, host.tenant, ["files/read_file"])
    assert "read_file" in connect(host.tenant).tools()


def test_a_key_stops_when_it_expires(host, connect):
    brief = connect(host.tenant, expires_at=timezone.now() + timedelta(seconds=2))
    assert brief.call("ping") == "pong"
    eventually(lambda: brief.try_call("ping").status_code == 401)


def test_a_key_narrows_the_grants_and_never_widens_them(host, connect):
    narrow = connect(host.tenant, tools=["basics/ping", "hel*", "files/*"])
    assert set(narrow.tools()) == {"ping", "hello"}
    for name in ("calculate", "read_file"):
        assert narrow.try_call(name).json()["error"]["message"].startswith(f"Unknown tool '{name}'. List the tools")


def test_a_read_only_key_gets_only_tools_known_to_change_nothing(probe, connect):
    host = probe(tools={"look": {}, "write": {"read_only": False}, "claimed": {"read_only_is_hint": True}})
    reader = connect(host.tenant, read_only=True)
    assert set(host.tools()) == {"look", "write", "claimed"}
    assert set(reader.tools()) == {"look"}
    assert "error" in reader.try_call("write").json()


def test_two_tenants_with_tools_of_one_name_each_get_their_own(make_source, make_tenant, connect):
    hosts = {}
    for name in ("first", "second"):
        make_source(name, tools={"lookup": {"description": f"Of {name}."}})
        hosts[name] = connect(make_tenant(tools=[f"{name}/*"]))
    for name, host in hosts.items():
        assert host.tools()["lookup"]["description"] == f"Of {name}."
        assert f'"source": "{name}"' in host.call("lookup")


def test_each_key_has_its_own_rate_limit(make_tenant, connect):
    first = connect(make_tenant(rate_limit="3/hour"))
    responses = [first.try_call("ping") for _ in range(4)]
    assert [each.status_code for each in responses] == [200, 200, 200, 429]
    assert 1100 < int(responses[-1].headers["retry-after"]) <= 1200
    assert "3/hour" in responses[-1].json()["error"]["message"]
    assert connect(first.tenant).call("ping") == "pong"
    assert first.try_call("ping").status_code == 429


def test_a_spent_limit_comes_back(make_tenant, connect):
    host = connect(make_tenant(rate_limit="2/second"))
    eventually(lambda: host.try_call("ping").status_code == 429)
    eventually(lambda: host.try_call("ping").status_code == 200)


def test_a_grant_renames_describes_and_limits_a_tool_for_all_keys(make_tenant, connect, platform):
    tenant = make_tenant()
    terms = {"name": "greet", "description": "Say hi.", "rate_limit": "1/hour"}
    grants.update_grant(platform, grants.find_grant(tenant, "basics/hello"), parse(GrantTerms, terms))
    first, second = connect(tenant), connect(tenant)
    assert first.tools()["greet"]["description"] == "Say hi."
    assert "error" in first.try_call("hello", name="Ada").json()
    assert first.call("greet", name="Ada") == "Hello, Ada!"
    assert second.try_call("greet", name="Ada").status_code == 429
    assert second.call("ping") == "pong"


def test_a_source_is_closed_when_the_tenant_loses_it(probe, make_source, tmp_path):
    journal = tmp_path / "journal"
    probe(journal=str(journal)).call("echo")
    assert not journal.exists()
    make_source(journal=str(journal), enabled=False)
    eventually(lambda: journal.exists() and journal.read_text() == "closed\n")


def test_tenants_share_a_granted_tool_only_while_their_terms_are_the_same(make_source, make_tenant, platform):
    make_source()
    tenants = [make_tenant(tools=["probe/*"], approval=approval) for approval in ([], [], ["probe/*"])]
    loader = SnapshotLoader()
    first, alike, guarded = (loader.load_tenant(each.pk).tools["echo"] for each in tenants)
    assert alike is first
    assert (first.approval, guarded.approval) == (False, True)
    assert guarded.source.config is first.source.config
    make_source(hold=True)
    assert loader.load_tenant(tenants[0].pk).tools["echo"].source.config["hold"]


def test_a_misspelt_name_is_recognised_among_thousands():
    names = [f"{verb}_record_{number}" for verb in ("get", "list", "delete") for number in range(3000)]
    assert did_you_mean("deleteRecrd_1234", names) == " Did you mean 'delete_record_1234'?"
    assert did_you_mean("", names) == did_you_mean("weather", names) == ""
