from datetime import timedelta

from django.db.models import F

from tests.support.processes import eventually
from toolhub.models import QuotaUse


def test_a_daily_quota_counts_all_keys_survives_a_restart_and_renews(make_tenant, connect, installation):
    tenant = make_tenant(daily_quota=3)
    stopping = installation.serve()
    assert [connect(tenant, via=stopping).call("ping") for _ in range(2)] == ["pong", "pong"]
    stopping.stop()

    host = connect(tenant)
    assert host.call("ping") == "pong"
    refused = host.try_call("ping")
    assert refused.status_code == 429
    assert "daily quota of 3" in refused.json()["error"]["message"]
    assert 0 < int(refused.headers["retry-after"]) <= 86400
    assert connect(make_tenant(daily_quota=3)).call("ping") == "pong"

    eventually(QuotaUse.objects.filter(tenant=tenant, calls=3).exists)
    QuotaUse.objects.update(day=F("day") - timedelta(days=1))
    eventually(lambda: host.try_call("ping").status_code == 200)
