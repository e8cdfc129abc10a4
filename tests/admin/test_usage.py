import time

from tests.support.processes import eventually
from toolhub.models import ChangeOrigin
from toolhub.runtime.log.entries import LogEntry
from toolhub.runtime.log.storing import store
from toolhub.services.actors import Actor
from toolhub.services.reports.usage import UsageQuery, usage


def counts(actor, **query):
    return {row.group: (row.calls, row.errors, row.refused) for row in usage(actor, UsageQuery(**query)) if row.calls}


def test_usage_counts_each_call_error_and_refusal_once(make_source, make_tenant, connect, host, platform):
    make_source("tally", tools={"write": {"read_only": False}, "fail": {"does": "fail"}})
    other = connect(make_tenant(tools=["tally/*"]))
    host.call("ping")
    for _ in range(3):
        other.call("write")
        other.try_call("missing")
    other.error("fail")
    eventually(lambda: counts(platform, by="tenant").get(other.tenant.slug) == (4, 1, 3))
    other.try_call("missing")
    eventually(lambda: counts(platform, by="tenant")[other.tenant.slug] == (4, 1, 4))

    expected = {"tally/write": (3, 0, 0), "tally/fail": (1, 1, 0)}
    assert counts(platform, by="tool", tenant=other.tenant.slug) == expected
    assert counts(platform, by="tool").items() >= expected.items()
    neighbour = Actor("neighbour", ChangeOrigin.ADMIN, tenant_ids=frozenset([host.tenant.pk]))
    for by in ("hour", "day", "tenant", "tool"):
        assert list(counts(neighbour, by=by).values()) == [(1, 0, 0)]


def test_a_job_counts_when_it_ends_with_its_whole_time(make_tenant, platform):
    tenant = make_tenant()
    began = LogEntry(time.time(), tenant.pk, None, "key", "slow/work", "", "started")
    store([began], (), ())
    assert counts(platform, by="tool", tenant=tenant.slug) == {}
    store((), [LogEntry(began.at, tenant.pk, None, "key", "slow/work", "", "ok", duration_ms=900, id=began.id)], ())
    [row] = usage(platform, UsageQuery(by="tool", tenant=tenant.slug))
    assert (row.calls, row.mean_ms, row.slowest_ms) == (1, 900, 900)
