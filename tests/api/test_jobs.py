from tests.support.clients import MODERN
from tests.support.processes import eventually
from toolhub.models import Job

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


def test_jobs_queues_and_workers_are_shown_and_a_job_is_cancelled(probe, api_of, make_tenant, admin_client):
    host = probe(tools={"wait": {"does": "wait", "slow": True}}).speaking(MODERN)
    params = {"name": "wait", "arguments": {"seconds": 60}}
    first, second = (host.result("tools/call", params, capabilities=TASKS)["taskId"] for _ in range(2))
    api = api_of(host.tenant)
    eventually(lambda: api.listed("queues/", "running") == [2])
    page = api("GET jobs/?limit=1")
    assert [page["results"][0]["id"], *api.listed(f"jobs/?cursor={page['next']}", "id")] == [second, first]
    eventually(lambda: api_of(None).listed("workers/", "slots"), seconds=15)
    api("GET workers/", status=403)
    api_of(make_tenant())(f"POST jobs/{first}/cancel/", status=404)

    assert api(f"POST jobs/{first}/cancel/")["state"] == "cancelled"
    api(f"POST jobs/{first}/cancel/", status=409)
    assert second in admin_client.get("/admin/toolhub/job/?state=running").text
    admin_client.post(f"/admin/toolhub/job/{second}/cancel/")
    assert Job.objects.get(pk=second).state == "cancelled"
    assert "cancelled by an admin" in admin_client.get(f"/admin/toolhub/job/{second}/change/").text
