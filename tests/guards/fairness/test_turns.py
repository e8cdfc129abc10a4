"""Tenants take turns on the event loop. The clock is the test's own, so that a step costs exactly what it says."""

import asyncio
import json
import random

import pytest

from toolhub.guards.compute import json_values
from toolhub.guards.fairness import turns
from toolhub.guards.fairness.turns import Turns

pytestmark = [pytest.mark.anyio, pytest.mark.once]


@pytest.fixture
def steps(monkeypatch):
    """Its `take` is one step of a tenant, and it lists the names of the steps as they are taken."""

    class Steps(list):
        now = 0.0

        async def take(self, share, name, seconds):
            await share.turn()
            self.now += seconds
            self.append(name)

    steps = Steps()
    monkeypatch.setattr(turns, "perf_counter", lambda: steps.now)
    return steps


@pytest.mark.parametrize("at_once", [False, True])
async def test_costly_steps_give_way_to_another_tenant_and_keep_their_order(steps, at_once):
    shares = Turns()
    costly = [steps.take(shares.share(1), number, 0.01) for number in range(100)]

    async def in_a_row():
        for step in costly:
            await step

    async def other():
        with shares.share(2):
            for _ in range(3):
                await asyncio.sleep(0)
            await steps.take(shares.share(2), "other", 0.0001)

    await asyncio.gather(*(costly if at_once else [in_a_row()]), other())
    assert steps.index("other") <= 2
    assert [each for each in steps if each != "other"] == list(range(100))


async def test_a_tenant_is_held_to_half_the_loop_only_while_another_is_served(steps):
    shares = Turns()

    async def is_ever_paused():
        for _ in range(100):
            if shares.share(1).must_wait():
                return True
            steps.now += 0.0005
            await asyncio.sleep(0)
        return False

    assert not await is_ever_paused()
    with shares.share(2):
        assert await is_ever_paused()
        assert not shares.share(2).must_wait()


async def test_steps_that_are_cancelled_while_they_wait_hold_up_no_others(steps):
    share = Turns().share(1)
    tasks = [asyncio.create_task(steps.take(share, number, 0.01)) for number in range(100)]
    await asyncio.sleep(0)
    for task in tasks[1:-1]:
        task.cancel()
    await asyncio.wait_for(tasks[-1], 30)
    assert steps == [0, 99]


def test_values_are_counted_alike_wherever_the_pieces_are_cut(monkeypatch):
    chance = random.Random(1)
    for _ in range(500):
        monkeypatch.setattr(json_values, "_PIECE_BYTES", chance.randint(1, 9))
        texts = ["".join(chance.choices('\\",[{a\n', k=chance.randint(0, 8))) for _ in range(chance.randint(1, 6))]
        assert sum(json_values.counts_by_piece(json.dumps(texts).encode())) == len(texts)
