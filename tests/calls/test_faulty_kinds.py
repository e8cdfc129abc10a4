"""A fault in a kind, or in Toolhub's own background work, costs one call and no more."""

import asyncio

import pytest
from probe_kind import WRONG_ANSWERS

from tests.support.processes import eventually
from toolhub.calls.identity import identify
from toolhub.calls.job_execution import running_hub
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants.keys import create_key

FAILED_INSIDE = "The tool failed inside Toolhub. An admin can find the cause in the server's log."


@pytest.mark.parametrize("slow", [False, True])
def test_an_answer_of_the_wrong_type_is_a_logged_failure(probe, slow):
    host = probe(tools={"odd": {"does": "misanswer", "read_only": False, "slow": slow}})
    for wrong in WRONG_ANSWERS:
        assert host.error("odd", **{"with": wrong}) == FAILED_INSIDE
    eventually(lambda: list(host.tenant.calls.values_list("outcome", flat=True)) == ["failed"] * len(WRONG_ANSWERS))


def test_a_failure_while_deciding_on_a_job_shows_no_secret(probe, server):
    tools = {name: {"does": f"{name} early", "slow": True} for name in ("fail", "crash")}
    host = probe(tools=tools, token="early-s3cret-value")
    assert host.error("fail") == "The service refused ***."
    assert host.error("crash") == FAILED_INSIDE
    assert "early-s3cret-value" not in server.output
    eventually(lambda: host.tenant.calls.filter(tool="probe/crash", outcome="failed").exists())


def test_a_background_loop_that_raises_is_started_again(platform, caplog):
    async def scenario():
        starts, restarted = [], asyncio.Event()

        async def flaky():
            starts.append(None)
            if len(starts) == 1:
                raise KeyError("unforeseen")
            restarted.set()

        async with running_hub() as hub, asyncio.timeout(60):
            hub.start_loop(flaky)
            await restarted.wait()

    asyncio.run(scenario())
    assert "flaky failed, and will be started again" in caplog.text


def test_a_derived_value_that_failed_is_made_again(make_tenant, platform):
    tenant = make_tenant()
    token, attempts = create_key(platform, tenant, NewKey()).token, []

    def derive(caller):
        attempts.append(None)
        if len(attempts) == 1:
            raise MemoryError
        return len(attempts)

    async def scenario():
        async with running_hub() as hub:
            caller = await identify(hub, tenant.slug, token)
            with pytest.raises(MemoryError):
                await caller.derived(derive)
            return [await caller.derived(derive) for _ in range(2)]

    assert asyncio.run(scenario()) == [2, 2]
