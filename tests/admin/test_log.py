import csv
import io
import re
import time

import pytest
from django.db import connection, transaction

from toolhub.models import ApiKey
from toolhub.runtime.log.entries import LogEntry
from toolhub.runtime.log.storing import store
from toolhub.services.inputs.parsing import parse
from toolhub.services.reports.call_log import CallFilter, find_calls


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
        return {name for name in ("of long ago", "unlucky", "ci") if f"<td>{name}</td>" in page}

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
        return re.findall(r"<td>(before|early|quick|slow|after)</td>", admin.get(f"/admin/toolhub/call/?{query}").text)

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
    assert "<td>purged</td>" in admin.get("/admin/toolhub/call/?key=77").text
