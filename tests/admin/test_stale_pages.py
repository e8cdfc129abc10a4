"""A page that was left open undoes nobody's work."""

import itertools
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from tests.support.forms import Filled
from toolhub.admin.site import url
from toolhub.guards.secrets.encryption import decrypt
from toolhub.models import Source
from toolhub.services.inputs.tenants import TenantSettings
from toolhub.services.tenants import grants, tenants
from toolhub.web.forms.fields import ABSENT
from toolhub.web.forms.merging import Baseline, clashes, merge


def test_two_tabs_keep_both_changes_and_a_clash_keeps_what_was_typed(admin, make_tenant):
    tenant = make_tenant()
    address = url("tenant_settings", tenant)
    first, second, third = (Filled(admin.get(address).text).fields for _ in range(3))
    assert admin.post(address, first | {"suspended": "on", "name": "First"}).status_code == 302
    assert admin.post(address, second | {"instructions": "Be brief."}).status_code == 302

    refused = admin.post(address, third | {"name": "Third", "daily_quota": "5"}).text
    assert "Someone else changed this to &#x27;First&#x27;" in refused
    tenant.refresh_from_db()
    assert (tenant.name, tenant.daily_quota) == ("First", None)

    assert admin.post(address, Filled(refused).fields).status_code == 302
    tenant.refresh_from_db()
    assert (tenant.name, tenant.daily_quota, tenant.suspended, tenant.instructions) == ("Third", 5, True, "Be brief.")

    elsewhere = url("tenant_settings", make_tenant())
    assert "too old to tell" in admin.post(elsewhere, first).text


@pytest.mark.once
def test_a_stale_source_keeps_the_tools_that_others_added_and_removed(admin, make_source):
    def store(**tools):
        return make_source("api", kind="http", base_url="http://127.0.0.1:9", allow_private_network=True, tools=tools)

    address = url("source_settings", store(a={"path": "/a"}, b={"path": "/b"}))
    stale = Filled(admin.get(address).text).fields
    store(b={"path": "/b", "description": "Theirs."}, c={"path": "/c"})
    assert admin.post(address, stale | {"config.tools.1.path": "/mine"}).status_code == 302
    tools = Source.objects.get(name="api").config["tools"]
    assert tools == {"b": {"path": "/mine", "description": "Theirs."}, "c": {"path": "/c"}}
    assert "Someone else removed this" in admin.post(address, stale | {"config.tools.0.path": "/late"}).text


@pytest.mark.once
def test_two_people_who_replace_one_secret_clash_wherever_they_type_it(admin, make_source):
    api = {"kind": "http", "base_url": "http://127.0.0.1:9", "allow_private_network": True}
    source = make_source("api", headers={"X-Access": "4f9c2e71"}, **api)
    address = url("source_settings", source)
    for number, (theirs, mine) in enumerate(itertools.product(("secrets.0", "config.headers.0"), repeat=2)):
        first, second = (Filled(admin.get(address).text).fields for _ in range(2))
        assert admin.post(address, first | {theirs: f"a1b2c3d{number}"}).status_code == 302
        refused = admin.post(address, second | {mine: f"e5f6a7b{number}"}).text
        assert "Someone else changed this since" in refused
        assert decrypt(source.secrets.get().ciphertext) == f"a1b2c3d{number}"
        assert admin.post(address, Filled(refused).fields | {mine: f"e5f6a7b{number}"}).status_code == 302
        assert decrypt(source.secrets.get().ciphertext) == f"e5f6a7b{number}"


@pytest.mark.once
def test_stale_terms_lose_no_fixed_argument(admin, make_source, make_tenant):
    def takes(name):
        make_source(tools={"echo": {"input_schema": {"type": "object", "properties": {name: {"type": "string"}}}}})

    def terms():
        return tenant.grants.values_list("fixed_arguments", "rate_limit").get()

    takes("account")
    tenant = make_tenant(tools=["probe/*"])
    address = url("grant", tenant.grants.get())
    first, second = (Filled(admin.get(address).text).fields for _ in range(2))
    admin.post(address, first | {"fixed.account": "7"})
    admin.post(address, second | {"rate_limit": "1/hour"})
    assert terms() == ({"account": "7"}, "1/hour")

    takes("account_id")
    without_the_field = Filled(admin.get(address).text).fields
    takes("account")
    refused = admin.post(address, without_the_field | {"rate_limit": "2/hour"}).text
    assert "arguments changed since you opened the page" in refused
    admin.post(address, Filled(refused).fields)
    assert terms() == ({"account": "7"}, "2/hour")


@pytest.mark.once
def test_a_stale_page_withdraws_only_the_tools_that_it_counted(admin, platform, make_tenant):
    tenant = make_tenant(tools=["basics/ping", "basics/hello"])
    early, late = tenant.grants.values_list("tool", flat=True)
    grants.switch_tools(platform, tenant, [early], enabled=False)
    stale = Filled(admin.get(url("tenant_tools", tenant)).text).fields
    grants.switch_tools(platform, tenant, [late], enabled=False)
    admin.post(url("withdraw_off", tenant), stale)
    assert tenant.grants.get().tool_id == late


def test_a_save_that_comes_between_reading_and_writing_is_not_undone(admin, platform, make_tenant, monkeypatch):
    tenant, update = make_tenant(), tenants.update_tenant
    address = url("tenant_settings", tenant)

    def overtaken(*arguments):
        with ThreadPoolExecutor(1) as other:
            other.submit(suspend).result()
        return update(*arguments)

    def suspend():
        update(platform, tenant, TenantSettings(suspended=True))
        connection.close()

    monkeypatch.setattr(tenants, "update_tenant", overtaken)
    assert "at the same moment" in admin.post(address, Filled(admin.get(address).text).fields | {"name": "N"}).text
    tenant.refresh_from_db()
    assert tenant.suspended


@pytest.mark.once
@pytest.mark.parametrize(
    ("shown", "mine", "theirs", "merged", "clashing"),
    [
        ({"a": 1}, {"a": True}, {"a": 1, "b": 2}, {"a": True, "b": 2}, []),
        ({"a": 1}, {}, {"a": 2}, {}, [("a",)]),
        ({"a": 1}, {"a": 2}, {"a": 2}, {"a": 2}, []),
        ({"a": [1]}, {"a": [1, 2]}, {"a": [1, 3]}, {"a": [1, 2]}, [("a",)]),
        (ABSENT, {"a": 1}, {"b": 2}, {"a": 1, "b": 2}, []),
    ],
)
def test_changes_merge_key_by_key(shown, mine, theirs, merged, clashing):
    assert merge(shown, mine, theirs) == merged
    assert [each.path for each in clashes(shown, mine, theirs)] == clashing


@pytest.mark.once
def test_a_text_too_long_to_show_stays_on_the_server():
    stored, replaced = ({"document": secrets.token_hex(100_000)} for _ in range(2))
    sealed = Baseline(stored).sealed("here")
    assert len(sealed) < 500
    assert Baseline.unsealed(sealed, "here", stored).values == stored
    shown = Baseline.unsealed(sealed, "here", replaced).values
    assert merge(shown, shown, replaced) == replaced
    assert list(clashes(shown, {"document": "mine"}, replaced))
