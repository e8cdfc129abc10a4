import csv
import html
import io
import re
import time

import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction

from toolhub.models import ApiKey
from toolhub.runtime.log.entries import LogEntry
from toolhub.runtime.log.storing import store
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.tenants import GrantTerms, NewKey, TenantSettings
from toolhub.services.reports.call_log import CallFilter, find_calls
from toolhub.services.tenants import grants, keys, tenants


def log(tenant, count=1, **fields):
    defaults = {"at": time.time(), "key_id": None, "caller": "ci", "tool": "a/b", "arguments": "{}", "outcome": "ok"}
    store([LogEntry(tenant_id=tenant.pk, **defaults | fields) for _ in range(count)], (), ())


def test_the_log_is_filtered_and_paged(admin, make_tenant):
    tenant = make_tenant()
    log(tenant, at=1_000_000_000, caller="of long ago")
    log(tenant, tool="c/d", outcome="error", caller="unlucky")
    log(tenant, 50)

    def callers(query):
        page = admin.get(f"/admin/toolhub/call/?tenant={tenant}&{query}").text
        return {name for name in ("of long ago", "unlucky", "ci") if f">{name}</td>" in page}

    assert callers("") == {"ci"}
    assert callers(f"before={tenant.calls.all()[49].pk}") == {"of long ago", "unlucky"}
    assert callers("outcome=error") == callers("tool=c/d") == {"unlucky"}
    assert callers("until=2002-01-01T00:00") == {"of long ago"}
    assert callers("since=2002-01-01T00:00&outcome=ok&tool=a/b") == {"ci"}
    assert callers("since=yesterday") == callers("key=99999999999999999999") == set()


def test_the_export_has_every_matching_call_and_no_formula(admin, make_tenant, download):
    tenant = make_tenant()
    log(make_tenant())
    log(tenant, 2500)
    log(tenant, caller="=1+1", tool=" @SUM(A1)", message='Café, "quoted"\nand a second line')
    text = download(admin, f"/admin/toolhub/call/export/?tenant={tenant}").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len({row["id"] for row in rows}) == len(rows) == 2501
    assert (rows[0]["caller"], rows[0]["tool"]) == ("'=1+1", "' @SUM(A1)")
    assert rows[0]["message"] == 'Café, "quoted"\nand a second line'


def test_a_time_filter_finds_calls_that_were_logged_out_of_order(admin, make_tenant):
    tenant, noon = make_tenant(), 1_000_000_000 - 6400 + 43200
    for caller, hours in {"before": -72, "early": -1, "quick": 1, "slow": -2, "after": 72}.items():
        log(tenant, at=noon + hours * 3600, caller=caller)

    def callers(query):
        return re.findall(r">(before|early|quick|slow|after)</td>", admin.get(f"/admin/toolhub/call/?{query}").text)

    assert callers("until=2001-09-09T12:00") == ["slow", "early", "before"]
    assert callers("since=2001-09-09T12:00") == ["after", "quick"]
    assert len(callers("since=0001-01-01T00:00%2B05:00&until=9999-12-31T23:59-05:00")) == 5


@pytest.mark.parametrize("wanted", [{"tool": "a/b"}, {"outcome": "failed"}, {"key": 1}, {"until": "2020-01-01T00:00Z"}])
def test_a_filter_does_not_read_the_whole_log(platform, make_tenant, wanted):
    ApiKey.objects.create(pk=1, tenant=make_tenant())
    with transaction.atomic():
        if connection.vendor == "postgresql":
            # It would rather read an empty table whole.
            connection.cursor().execute("SET LOCAL enable_seqscan = off")
        plan = find_calls(platform, parse(CallFilter, wanted))[:50].explain()
    assert re.search(r"SEARCH toolhub_call|call_by_", plan)


def test_calls_are_found_by_a_key_that_is_gone(admin, make_tenant):
    log(make_tenant(), key_id=77, caller="purged")
    assert ">purged</td>" in admin.get("/admin/toolhub/call/?key=77").text


def test_a_call_is_found_by_whatever_its_user_can_tell(admin, log_in, platform, make_source, make_tenant):
    make_source("billing", prefix="bill", tools={"refund": {}, "list": {}})
    tenant, other = make_tenant(tools=["billing/*"]), make_tenant(tools=["billing/*"])
    grants.update_grant(platform, grants.find_grant(tenant, "billing/list"), GrantTerms(name="invoices"))
    user = User.objects.create(username="ada", last_name="Lovelace", email="countess@example.com")
    key = ApiKey.objects.create(tenant=tenant, user=user, name="Notebook", hint="thk_AbCd1234")
    reason = "The service answered HTTP 502. " + "Bad gateway. " * 10 + "Ask the payments team."
    log(tenant, caller="ada: Notebook", key_id=key.pk, tool="billing/refund", outcome="error", message=reason)
    log(tenant, caller="old", tool="billing/list", outcome="limited", at=time.time() - 1000)
    log(tenant, caller="typo", tool="refnud", outcome="denied")
    log(other, caller="other", tool="billing/list")

    def callers(client=admin, **query):
        page = client.get("/admin/toolhub/call/", query).text
        return set(re.findall(r">(ada|old|typo|other)(?:: Notebook)?</td>", page))

    for words in (
        *("bill_refund", "mcp__toolhub__bill_refund", "mcp_toolhub_bill_refund", "toolhub.bill_refund"),
        *("ADA", "Lovelace", "countess@example.com", "notebook", "thk_Ab", "thk_AbCd1234…", "thk_AbCd1234AndTheRest"),
        *("payments gateway", "ada 502"),
    ):
        assert callers(search=words) == {"ada"}, words
    assert callers(search="toolhub:invoices") == callers(tool="invoices") == {"old"}
    assert callers(search="mcp__toolhub__refnud") == {"typo"}
    assert callers(outcome="any_failure") == {"ada", "old", "typo"}
    assert callers(outcome="any_failure", minutes=15, source="billing") == {"ada"}
    assert callers(search="ada 404") == callers(log_in(other), search="Lovelace") == set()
    assert reason in admin.get("/admin/toolhub/call/").text

    token = keys.create_key(platform, None, NewKey(), provisioning=True).token
    query = {"search": "bill_refund Lovelace", "outcome": "any_failure", "minutes": 15}
    found = admin.get("/api/v1/calls/", query, headers={"Authorization": f"Bearer {token}"}).json()["results"]
    assert [each["message"] for each in found] == [reason]


@pytest.mark.once
def test_an_invalid_filter_gives_the_same_error_on_export(admin, make_tenant):
    log(make_tenant(), caller="anyone")
    for query in ("key=seven", "since=yesterday", "outcome=broken", "minutes=0", f"tenant={'x' * 101}"):
        listed, exported = (admin.get(f"/admin/toolhub/call/{path}?{query}") for path in ("", "export/"))
        errors = [re.findall(r'class="th-error"[^>]*>([^<]+)', each.text) for each in (listed, exported)]
        assert errors[0] == errors[1] != [], query
        assert (exported.status_code, "anyone" in exported.text) == (400, False)


@pytest.mark.once
def test_each_figure_of_the_dashboard_links_to_its_calls(admin, make_tenant):
    tenant = make_tenant()
    log(tenant, outcome="error", caller="was earlier", at=time.time() - 3 * 86400)
    for outcome in ("ok", "error", "denied", "waiting"):
        log(tenant, outcome=outcome, caller=f"was {outcome}")
    links = re.findall(r'<a class="th-card" href="([^"]+)"><span[^>]*>([^<]+)', admin.get("/admin/").text)
    found = {name: set(re.findall(r">was (\w+)<", admin.get(html.unescape(to)).text)) for to, name in links}
    assert [found[name] for name in ("Calls", "Errors", "Refused")] == [{"ok", "error"}, {"error"}, {"denied"}]


@pytest.mark.once
def test_a_tool_needs_attention_until_its_outage_ends_or_while_it_fails_now_and_then(admin, make_tenant):
    def named():
        return set(re.findall(r"a/(\w+) failed \d+ of", admin.get("/admin/").text))

    tenant = make_tenant()
    log(tenant, 12, tool="a/outage", outcome="error")
    for outcome in ["error", "ok"] * 12:
        log(tenant, tool="a/flaky", outcome=outcome)
    assert named() == {"outage", "flaky"}
    log(tenant, tool="a/outage")
    assert named() == {"flaky"}
    log(tenant, 20, tool="a/flaky")
    assert named() == set()


@pytest.mark.once
def test_the_history_says_what_changed_in_words(admin, platform, make_tenant):
    tenant = make_tenant()
    for settings in ({"suspended": True}, {"suspended": False, "daily_quota": 5}):
        tenants.update_tenant(platform, tenant, TenantSettings(**settings))
    listed = admin.get("/admin/toolhub/change/").text
    assert f">suspended tenant {tenant}<" in listed
    assert f">resumed and changed daily quota of tenant {tenant}<" in listed
    page = admin.get(f"/admin/toolhub/change/{tenant.changes.first().pk}/change/").text
    assert re.findall(r"<td[^>]*>([^<]+)</td>", page.partition("Suspended<")[2])[:2] == ["yes", "no"]
