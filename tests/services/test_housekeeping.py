import time

from toolhub.calls.log_rows import Entry, store
from toolhub.models import Call, Usage
from toolhub.services import housekeeping


def test_old_calls_and_sums_go_a_step_at_a_time(make_tenant, monkeypatch):
    monkeypatch.setattr(housekeeping, "_ROWS_IN_A_STEP", 2)
    tenant, now = make_tenant(), time.time()
    for days in (403, 402, 31, 29):
        store([Entry(now - days * 86400, tenant.pk, None, str(days), "a/b", "{}", "ok")], (), ())
    assert [housekeeping.expire_calls() for _ in range(3)] == [True, True, False]
    assert [call.caller for call in Call.objects.filter(tenant=tenant)] == ["29"]
    # The shared server may have logged an earlier test's calls ahead of these.
    Usage.objects.filter(start__gt=now - 2 * 86400).delete()
    assert [housekeeping.expire_usage() for _ in range(6)] == [True] * 5 + [False]
    assert {int(now - each.start) // 86400 for each in Usage.objects.filter(tenant=tenant)} == {31, 29}
