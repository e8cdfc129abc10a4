import asyncio

import pytest
from mcp import MCPError

from tests.support.processes import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("mode", ["legacy", "auto"])]


@pytest.fixture
def acme(make_source, make_tenant, connect, tmp_path):
    (tmp_path / "notes.txt").write_text("first\nsecond\n")
    make_source(tools={"wait": {"does": "wait"}}, journal=str(tmp_path / "journal"))
    roots = {"docs": {"path": str(tmp_path)}}
    return connect(make_tenant(tools=["basics/*", "files/*", "probe/*"], roots=roots, instructions="Be brief."))


async def test_connects_lists_and_calls(acme, mode):
    async with acme.official(mode) as client:
        assert client.protocol_version == {"legacy": "2025-11-25", "auto": "2026-07-28"}[mode]
        assert client.instructions == "Be brief."
        listed = await client.list_tools()
        assert listed.next_cursor is None
        assert {"ping", "hello", "calculate", "read_file"} <= {tool.name for tool in listed.tools}
        assert all(tool.annotations.read_only_hint for tool in listed.tools if tool.name != "cancel_job")
        result = await client.call_tool("read_file", {"path": "notes.txt"})
        assert [block.text for block in result.content] == ["1: first\n2: second"]


async def test_an_unknown_tool_is_a_protocol_error_that_names_the_near_miss(acme, mode):
    async with acme.official(mode) as client:
        with pytest.raises(MCPError, match=r"Unknown tool 'helo'\. Did you mean 'hello'\?") as raised:
            await client.call_tool("helo")
        assert raised.value.code == -32602


async def test_progress_arrives_before_the_result(acme, mode):
    seen = []

    async def on_progress(progress, total, message):
        seen.append((progress, total, message))

    async with acme.official(mode) as client:
        result = await client.call_tool("wait", {"seconds": 0.2}, progress_callback=on_progress)
    assert not result.is_error
    assert seen == [(1, 2, "step 1"), (2, 2, "step 2")]


async def test_cancelling_stops_the_tool_and_the_connection_goes_on(acme, mode, tmp_path):
    journal = tmp_path / "journal"
    async with acme.official(mode) as client:
        call = asyncio.create_task(client.call_tool("wait", {"seconds": 60}))
        await asyncio.to_thread(eventually, journal.exists)
        call.cancel()
        await asyncio.to_thread(eventually, lambda: "cancelled" in journal.read_text())
        assert (await client.call_tool("ping")).content[0].text == "pong"
