import asyncio

import pytest

from toolhub.calls.bus import Bus


@pytest.mark.once
def test_the_bus_stops_at_whatever_moment_it_is_told_to(redis):
    async def stops_after(turns):
        task = asyncio.create_task(Bus(redis.url).keep_connected())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        return bool((await asyncio.wait([task], timeout=10))[0])

    async def try_each_moment():
        for turns in range(1, 120):
            assert await stops_after(turns), turns

    asyncio.run(try_each_moment())
