from tests.support.processes import eventually
from toolhub.models import Door
from toolhub.services.actors import Actor
from toolhub.services.usage import UsageQuery, usage


def test_usage_counts_each_call_error_and_refusal_once(probe, host, platform):
    other = probe(tools={"write": {"read_only": False}, "fail": {"does": "fail"}})
    for _ in range(3):
        other.call("write")
        other.try_call("missing")
    other.error("fail")
    host.call("ping")

    def counts(actor=platform, **query):
        rows = usage(actor, UsageQuery(**query))
        return {row.group: (row.calls, row.errors, row.refused) for row in rows if row.calls}

    expected = {other.tenant.slug: (4, 1, 3), host.tenant.slug: (1, 0, 0)}
    eventually(lambda: counts(by="tenant") == expected)
    other.try_call("missing")
    eventually(lambda: counts(by="tenant")[other.tenant.slug] == (4, 1, 4))
    assert counts(by="tool") == {"probe/write": (3, 0, 0), "probe/fail": (1, 1, 0), "basics/ping": (1, 0, 0)}
    for by in ("hour", "day"):
        assert sum(calls for calls, _, _ in counts(by=by).values()) == 5
    neighbour = Actor("neighbour", Door.ADMIN, tenant_ids=frozenset([host.tenant.pk]))
    for by in ("hour", "day", "tenant", "tool"):
        assert list(counts(neighbour, by=by).values()) == [(1, 0, 0)]
