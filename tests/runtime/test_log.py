import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db.models import Sum
from django.utils import timezone

from tests.support.clients import Endpoint
from tests.support.processes import eventually
from toolhub.models import Call


def rows(host, calls):
    """The tenant's rows, oldest first, once they stand for this many calls."""
    eventually(lambda: host.tenant.calls.aggregate(n=Sum("count"))["n"] == calls)
    return list(host.tenant.calls.order_by("pk"))


def test_a_call_is_logged_with_who_what_and_how(make_tenant, connect):
    host = connect(make_tenant(), name="laptop")
    host.call("hello", name="Ada")
    host.error("calculate", expression="1/0")
    ok, failed = rows(host, 2)
    assert (ok.key, ok.caller, ok.tool, ok.arguments) == (host.key, "laptop", "basics/hello", '{"name":"Ada"}')
    assert ok.outcome == "ok"
    assert ok.duration_ms > 0
    assert abs(timezone.now() - ok.at) < timedelta(minutes=1)
    assert (failed.outcome, failed.message[:16]) == ("error", "Division by zero")


def test_each_sort_of_refusal_is_logged(make_tenant, connect, server):
    host = connect(make_tenant(rate_limit="2/hour"))
    host.try_call("no\0thing")
    host.try_call("hello")
    host.try_call("ping")
    host.post_raw("{")
    Endpoint(f"{server.url}/t/other/mcp", host.token).try_call("ping")
    assert [row.outcome for row in rows(host, 5)] == ["denied", "invalid", "limited", "invalid", "unauthorized"]


def test_a_host_that_loops_cannot_fill_the_log(host):
    for _ in range(30):
        host.try_call("nothing")
    assert len(rows(host, 30)) <= 2
    for number in range(200):
        host.try_call(f"nothing{number}")
    assert len(rows(host, 230)) <= 44


def test_arguments_are_cut_short_and_secrets_masked(probe):
    host = probe()
    secrets = ["hunter2hunter2", "swordfish99", host.token, "abc123def456", "s3cr3tpw"]
    host.call(
        "echo",
        password=secrets[0],
        nested={"apiKey": secrets[1], "max_tokens": 5},
        note=f"{'x' * 170} {secrets[2]}",
        curl=f"Authorization: Bearer {secrets[3]} to postgres://me:{secrets[4]}@db",
        text="y" * 100_000,
    )
    [row] = rows(host, 1)
    assert not any(secret[:8] in row.arguments for secret in secrets)
    assert len(row.arguments) <= 1001
    assert json.loads(row.arguments)["nested"] == {"apiKey": "***", "max_tokens": 5}


def test_a_sources_secrets_reach_no_result_error_or_log(probe, server):
    tools = {name: {"does": name} for name in ("leak", "fail", "crash")}
    host = probe(tools=tools, token="plain-value-1", headers={"Authorization": "Bearer plain-value-2"})
    texts = [host.call("leak"), host.error("fail"), host.error("crash")]
    logged = rows(host, 3)
    assert [row.outcome for row in logged] == ["ok", "error", "failed"]
    assert "RuntimeError: boom ***" in server.output
    assert "boom" not in texts[2]
    assert "plain-value" not in str([texts, [row.message for row in logged], server.output])


def test_a_call_that_can_change_things_is_stored_before_it_runs(probe, connect, installation, tmp_path):
    journal = tmp_path / "journal"
    tenant = probe(tools={"write": {"does": "wait", "read_only": False}}, journal=str(journal)).tenant
    doomed = installation.serve()
    host = connect(tenant, via=doomed)
    host.call("write", seconds=0)
    eventually(tenant.calls.filter(outcome="ok").exists)
    with ThreadPoolExecutor() as pool:
        pool.submit(host.try_call, "write", seconds=60, tag="last")
        eventually(lambda: "started last" in journal.read_text())
        doomed.kill()
    assert [row.outcome for row in rows(host, 2)] == ["ok", "started"]


def test_a_clean_stop_leaves_as_many_rows_as_calls(make_tenant, connect, installation):
    server = installation.serve()
    host = connect(make_tenant(), via=server)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: host.call("ping"), range(300))) == {"pong"}
    server.stop()
    assert host.tenant.calls.count() == 300


@pytest.mark.usefixtures("platform")
def test_calls_past_the_retention_period_are_removed(installation):
    for days in (1, 8):
        Call.objects.create(at=timezone.now() - timedelta(days=days), tool=f"{days} days old", outcome="ok")
    installation.serve(TOOLHUB_LOG_DAYS="7")
    eventually(lambda: [row.tool for row in Call.objects.filter(tool__endswith="old")] == ["1 days old"])
