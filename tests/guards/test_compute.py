import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.processes import eventually
from toolhub.contracts import OverBudget, ToolError
from toolhub.guards.compute import pool as pools
from toolhub.guards.compute.pool import TemporaryPool, with_own_pool
from toolhub.guards.compute.selecting import select_if_cheap
from toolhub.guards.fairness.threads import current_tenant, using
from toolhub.runtime.log import excerpts

pytestmark = pytest.mark.once


def as_tenant(tenant, pool, *call):
    async def run():
        current_tenant.set(tenant)
        return await pool.run(*call)

    return asyncio.create_task(run())


def is_gone(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, 0)
        return False
    return True


@pytest.mark.parametrize("call", [(pow, 7, 10**9), (bytes, 2**30)], ids=["time", "memory"])
def test_native_code_that_passes_its_budget_is_killed_and_the_next_call_works(call):
    async def scenario(pool):
        with pytest.raises(OverBudget):
            await pool.run(*call, seconds=0.2)
        return await pool.run(pow, 7, 2)

    assert with_own_pool(scenario) == 49


def test_bad_input_is_shown_and_a_fault_repeats_no_value():
    with pytest.raises(ToolError, match="invalid literal"):
        with_own_pool(lambda pool: pool.run(int, "x"))
    with pytest.raises(RuntimeError, match="FileNotFoundError") as failure:
        with_own_pool(lambda pool: pool.run(os.stat, "hunter2"))
    assert "hunter2" not in str(failure.value)


def test_a_tenants_backlog_holds_one_process_which_cancelling_kills():
    async def scenario(pool):
        busy, other = await as_tenant(1, pool, os.getpid), await as_tenant(2, pool, os.getpid)
        backlog = [as_tenant(1, pool, time.sleep, 20) for _ in range(50)]
        assert await as_tenant(2, pool, os.getpid) == other
        assert not any(each.done() for each in backlog)
        for each in backlog:
            each.cancel()
        await asyncio.wait(backlog)
        await asyncio.to_thread(eventually, lambda: is_gone(busy))
        assert await as_tenant(2, pool, os.getpid) == other
        return other

    other = with_own_pool(scenario)
    eventually(lambda: is_gone(other))


def test_more_tenants_than_processes_take_turns(monkeypatch):
    monkeypatch.setattr(pools, "MAX_PROCESSES", 2)

    async def scenario(pool):
        return await asyncio.gather(*(as_tenant(tenant % 5, pool, os.getpid) for tenant in range(20)))

    assert len(set(with_own_pool(scenario))) == 2


def test_an_idle_process_stops(monkeypatch):
    monkeypatch.setattr(pools, "IDLE_SECONDS", 0.01)

    async def scenario(pool):
        pid = await pool.run(os.getpid)
        await asyncio.to_thread(eventually, lambda: is_gone(pid))

    with_own_pool(scenario)


def test_a_process_that_died_while_idle_costs_no_call():
    async def scenario(pool):
        pid = await pool.run(os.getpid)
        os.kill(pid, signal.SIGKILL)
        await asyncio.to_thread(os.waitid, os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert await pool.run(os.getpid) != pid

    with_own_pool(scenario)


def test_a_process_loads_no_framework():
    modules = "toolhub.schemas.validation, toolhub.schemas.publishing, toolhub.guards.compute.selecting"
    code = f"import sys, {modules}, toolhub.guards.compute.arithmetic; print(*sys.modules)"
    assert {"django", "pydantic"}.isdisjoint(subprocess.check_output([sys.executable, "-c", code], text=True).split())


REPLY = {"items": [{"id": n, "name": "cab"[n], "tags": [["x"], [n]]} for n in range(3)], "text": "x" * 20_000}
_STEPS = ["items", "[]", "[::-1]", "[?id > `0`]", "[].{id: id, n: name}", "[@, @]", "[0]", "*", "to_array(@)", "@ == @"]
_STEPS += ["not_null(name, tags)", "map(&id, to_array(@))", "items[].tags[]", "sort_by(to_array(@), &type(@))"]


@given(st.lists(st.sampled_from(_STEPS), min_size=1, max_size=3).map(" | ".join))
def test_an_ordinary_selection_is_made_inline_and_agrees_with_the_library(expression):
    reply = REPLY | {"text": "x"}
    assert json.loads(select_if_cheap(f"{{r: {expression}}}", json.dumps(reply))) == jmespath.search(
        f"{{r: {expression}}}", reply
    )


@pytest.mark.parametrize(
    "expression",
    [
        "to_string([" * 30 + "@" + "])" * 30,
        "[@, @] | " * 40 + "@",
        "[@, @] | " * 40 + "[0] == [1]",
        "[@, @][] | " * 40 + "length(@)",
        "length(join(text, `" + json.dumps([""] * 100) + "`))",
    ],
    ids=["escapes", "copies", "comparison", "flatten", "join"],
)
def test_a_selection_that_grows_leaves_the_event_loop(expression):
    assert select_if_cheap(expression, json.dumps(REPLY)) is None


def test_the_log_reads_only_so_much_of_large_arguments_and_shows_no_secret():
    wide = {f"a{a}": {f"b{b}": {f"c{c}": "text" for c in range(20)} for b in range(20)} for a in range(19)}
    arguments = wide | {"password": "hunter2-hunter2"}
    assert excerpts.of_arguments(arguments) == json.dumps(wide, separators=(",", ":"))[:1000] + "…"
    assert "hunter2" not in excerpts.of_error("Wrong: hunter2-hunter2", arguments)


@pytest.mark.anyio
async def test_a_tenants_third_temporary_pool_waits_for_a_place_and_another_tenants_does_not():
    with contextlib.ExitStack() as stack:
        first, second, third, others = (stack.enter_context(contextlib.closing(TemporaryPool())) for _ in range(4))
        with using(current_tenant, 1):
            await asyncio.gather(first.run(os.getpid), second.run(os.getpid))
            waiting = asyncio.create_task(third.run(abs, -1))
        with using(current_tenant, 2):
            assert await others.run(abs, -2) == 2
        assert not waiting.done()
        first.close()
        assert await waiting == 1
