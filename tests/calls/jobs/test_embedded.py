"""Jobs inside `serve`, as they run without Redis. `make test-cluster` runs the same on a worker."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from tests.support.clients import MODERN, messages_of
from tests.support.processes import eventually
from toolhub.calls.jobs import own, rows
from toolhub.models import Job
from toolhub.services.inputs.tenants import GrantTerms
from toolhub.services.installation import housekeeping
from toolhub.services.tenants import grants, jobs, keys

TASKS = {"capabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}}


def task_of(host, tool, **arguments):
    result = host.speaking(MODERN).result("tools/call", {"name": tool, "arguments": arguments}, **TASKS)
    assert result["resultType"] == "task"
    return result["taskId"]


def task(host, method, task_id):
    return host.speaking(MODERN).result(f"tasks/{method}", {"taskId": task_id}, **TASKS)


def test_a_quick_job_is_an_ordinary_call_with_progress_and_one_log_row(slow_tenant, connect):
    host = connect(slow_tenant())
    params = {"name": "read", "arguments": {"seconds": 0.1}, "_meta": {"progressToken": "p"}}
    *progress, response = messages_of(host.post("tools/call", params))
    assert [each["params"]["progress"] for each in progress] == [0, 1, 2]
    assert response["result"]["content"][0]["text"].startswith("waited")
    job = Job.objects.get()
    assert (job.state, job.arguments) == ("done", None)
    assert list(host.tenant.calls.values_list("pk", "tool", "outcome")) == [(job.call_id, "probe/read", "ok")]


def test_the_job_tools_are_listed_only_when_needed(host, platform, connect):
    assert "get_job" not in host.tools()
    grants.update_grant(platform, grants.find_grant(host.tenant, "basics/hello"), GrantTerms(slow=True))
    marked = connect(host.tenant, read_only=True, tools=["hello"])
    assert set(marked.tools()) == {"hello", "get_job", "cancel_job"}
    assert marked.call("hello", name="Ada") == "Hello, Ada!"
    assert Job.objects.get().tool == "basics/hello"


def test_past_the_wait_the_caller_alone_can_fetch_or_cancel_the_job(
    slow_tenant, connect, installation, job_of, journal
):
    server = installation.serve(TOOLHUB_JOB_WAIT="0.2")
    host = connect(slow_tenant(), via=server)
    job_id = job_of(host, "read", seconds=1)
    for other in (connect(host.tenant), connect(slow_tenant())):
        assert "no job" in other.error("get_job", job_id=job_id)
        assert "no job" in other.error("cancel_job", job_id=job_id)
    eventually(lambda: host.call("get_job", job_id=job_id).startswith("waited"))
    assert "already ended" in host.call("cancel_job", job_id=job_id)

    job_id = job_of(host, "write", seconds=60, tag="w")
    journal.wait_for("started w")
    assert host.call("cancel_job", job_id=f"{job_id} ") == "The job is cancelled."
    journal.wait_for("cancelled w")
    assert "may have changed something" in host.error("get_job", job_id=job_id)


def test_a_host_that_gives_up_stops_the_job(slow_tenant, connect, journal):
    host = connect(slow_tenant()).speaking(MODERN)
    params = {"name": "read", "arguments": {"seconds": 60, "tag": "a"}, "_meta": {"progressToken": 1}}
    with host.stream("tools/call", params):
        journal.wait_for("started a")
    journal.wait_for("cancelled a")
    assert Job.objects.get().state == host.tenant.calls.get().outcome == "cancelled"


def test_an_admin_cancels_a_job_and_its_caller_is_told(slow_tenant, connect, journal, platform):
    host = connect(slow_tenant())
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(host.error, "read", seconds=60, tag="a")
        journal.wait_for("started a")
        assert [(line.queued, line.running) for line in jobs.queues(platform)] == [(0, 1)]
        jobs.cancel_job(platform, Job.objects.get())
        journal.wait_for("cancelled a")
    assert answer.result() == "The job was cancelled by an admin."


def test_a_client_that_declares_tasks_gets_one(slow_tenant, connect, journal):
    host = connect(slow_tenant())
    assert host.speaking(MODERN).result("tools/call", {"name": "ping"}, **TASKS)["resultType"] == "complete"
    quick, long = task_of(host, "read", seconds=0), task_of(host, "read", seconds=60, tag="a")
    eventually(lambda: task(host, "get", quick)["status"] == "completed")
    assert task(host, "get", quick)["result"]["content"][0]["text"].startswith("waited")
    journal.wait_for("started a")
    assert task(host, "get", long)["status"] == "working"
    task(host, "cancel", long)
    journal.wait_for("cancelled a")
    assert task(host, "get", long)["status"] == "cancelled"

    modern = host.speaking(MODERN)
    assert modern.post("tasks/get", {"taskId": quick}).json()["error"]["code"] == -32021
    other = connect(host.tenant).speaking(MODERN)
    assert other.post("tasks/get", {"taskId": quick}, **TASKS).json()["error"]["code"] == -32602


def test_one_tenants_backlog_does_not_hold_up_another(slow_tenant, connect, journal):
    busy, other = connect(slow_tenant()), connect(slow_tenant())
    backlog = [task_of(busy, "read", seconds=60, tag="busy") for _ in range(40)]
    assert other.call("read", seconds=0).startswith("waited")
    journal.wait_for("started busy", times=4)
    assert journal.count("started busy") == 4
    task(busy, "cancel", backlog[0])
    journal.wait_for("started busy", times=5)


@pytest.mark.parametrize("change", ["revoke", "withdraw"])
def test_access_is_checked_again_when_a_job_starts(slow_tenant, connect, journal, platform, change):
    blocker = connect(slow_tenant())
    host = connect(blocker.tenant)
    blocking = [task_of(blocker, "read", seconds=60) for _ in range(4)]
    journal.wait_for("started ", times=4)
    job_id = task_of(host, "write", seconds=0, tag="late")
    if change == "revoke":
        keys.revoke_key(platform, host.key)
    else:
        grants.withdraw_tools(platform, host.tenant, [grants.find_grant(host.tenant, "probe/write").tool_id])
    task(blocker, "cancel", blocking[0])
    job = eventually(Job.objects.filter(pk=job_id, state="failed").first)
    assert "may no longer use" in job.result["content"][0]["text"]
    assert journal.count("started late") == 0


def test_a_job_is_stopped_at_its_deadline(slow_tenant, connect, installation, journal):
    host = connect(slow_tenant(), via=installation.serve(TOOLHUB_JOB_DEADLINE="2"))
    assert "passed its deadline" in host.error("read", seconds=60, tag="a")
    journal.wait_for("cancelled a")


def test_a_job_past_its_deadline_is_not_started(slow_tenant):
    job, entry = own.new_job(slow_tenant().pk, "probe/write", {}, is_maintenance=False)
    # Unseen by the server, as when only a worker is running.
    with transaction.atomic():
        rows.create(job, entry)
        Job.objects.update(deadline=timezone.now() - timedelta(seconds=1))
        assert rows.claim(job.pk, "worker") is None
        Job.objects.update(deadline=timezone.now() + timedelta(minutes=1))
        assert rows.claim(job.pk, "worker")


def test_an_admin_is_not_shown_the_error_that_a_tools_server_gave_its_caller(slow_tenant, connect, admin_client):
    connect(slow_tenant()).call("read", seconds=0)
    job, words = Job.objects.get(), "Wrong password: open sesame"
    error = {"content": [{"type": "text", "text": words}], "error": {"code": -32602, "message": words}}
    Job.objects.update(state="failed", result=job.result | error)
    page = admin_client.get(f"/admin/toolhub/job/{job}/change/")
    assert (page.status_code, words in page.text) == (200, False)


def test_a_result_is_kept_for_a_day(slow_tenant, connect):
    host = connect(slow_tenant())
    host.call("read", seconds=0)
    long_ago = timezone.now() - timedelta(hours=25)
    Job.objects.update(created_at=long_ago, ended_at=long_ago)
    host.call("write", seconds=0)
    housekeeping.expire_jobs()
    assert Job.objects.get().tool == "probe/write"


@pytest.mark.once
def test_a_graceful_stop_finishes_what_cannot_be_repeated_and_answers_its_callers(
    slow_tenant, connect, installation, journal, job_of
):
    # With Redis, a worker would run the job, and the server need not wait for it.
    server = installation.serve(TOOLHUB_REDIS_URL="")
    host = connect(slow_tenant(), via=server)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(job_of, host, "write", seconds=2, tag="w")
        journal.wait_for("started w")
        server.stop()
    assert server.popen.returncode == 0
    assert Job.objects.get(pk=answer.result()).state == "done"
