"""A tenant's requests and unread replies take bounded memory, and nothing that fits is lost."""

import asyncio
import base64
import contextlib
import http.client
import json
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.clients import messages_of
from tests.support.processes import eventually
from toolhub.models import Call
from toolhub.transport import allowances, outbox
from toolhub.transport.allowances import Budget
from toolhub.transport.outbox import Backlog, Outbox
from toolhub.transport.protocol.messages import RpcError

pytestmark = pytest.mark.once
IMAGE = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(7_000_000)
READ = {"name": "read_file", "arguments": {"path": "a.png"}}


@pytest.fixture
def pictures(make_tenant, tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/a.png").write_bytes(IMAGE)
    return make_tenant(tools=["basics/*", "files/*"], roots={"r": {"path": str(tmp_path / "root")}})


def resident_megabytes(server):
    return int(Path(f"/proc/{server.popen.pid}/statm").read_text().split()[1]) * 4096 / 1e6


@pytest.mark.skipif(sys.platform != "linux", reason="reads the server's memory from /proc")
def test_unread_replies_leave_memory_and_are_whole_when_read_at_last(pictures, installation, connect):
    server = installation.serve()
    host = connect(pictures, via=server)
    request, url = host.request("tools/call", READ), urlsplit(host.url)
    assert host.call("ping") == "pong"
    before = resident_megabytes(server)
    with contextlib.ExitStack() as stack:
        connections = [http.client.HTTPConnection(url.netloc, timeout=60) for _ in range(40)]
        for connection in connections:
            stack.callback(connection.close)
            connection.request("POST", url.path, request["content"], request["headers"])
        responses = [connection.getresponse() for connection in connections]
        assert resident_megabytes(server) - before < 250
        assert host.call("ping") == "pong"
        for response in responses:
            assert base64.b64decode(json.load(response)["result"]["content"][-1]["data"]) == IMAGE


def test_a_batch_stops_running_once_its_responses_are_large(pictures, connect):
    batch = [{"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": READ} for number in range(6)]
    [responses] = messages_of(connect(pictures).speaking("2025-03-26").post_raw(json.dumps(batch)))
    assert [(each["id"], "result" in each) for each in responses] == [(number, number < 4) for number in range(6)]
    assert "It was not run" in responses[-1]["error"]["message"]
    eventually(lambda: Call.objects.filter(tenant=pictures).count() == 4)


def test_more_large_requests_than_fit_at_once_are_all_answered(host):
    def ping(number):
        return host.post("ping", {"_meta": {"padding": "x" * 15_000_000}}, id=number).json()["id"]

    with ThreadPoolExecutor(5) as threads:
        assert list(threads.map(ping, range(10))) == list(range(10))


def test_outboxes_keep_their_order_between_memory_and_disk(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BYTES_IN_MEMORY", 50_000)
    chance, backlog = random.Random(1), Backlog()
    boxes = [(Outbox(backlog), bytearray()) for _ in range(3)]
    for _ in range(2000):
        box, expected = chance.choice(boxes)
        if chance.random() < 0.5:
            box.add(data := chance.randbytes(chance.randint(0, 30_000)))
            expected += data
        else:
            limit = chance.randint(1, 40_000)
            assert box.take(limit) == expected[:limit]
            del expected[:limit]
        assert box.size == len(expected)
        assert backlog.in_memory < 150_000
    for box, _ in boxes:
        box.clear()
    assert backlog == Backlog()


@pytest.mark.anyio
async def test_an_outbox_can_be_read_and_cleared_while_a_large_part_is_written():
    backlog, large = Backlog(in_memory=outbox.MAX_BYTES_IN_MEMORY), IMAGE[:1_000_000]
    with Outbox(backlog) as box:
        box.add(IMAGE[:50_000])
        adding = asyncio.create_task(box.add_large(large))
        await asyncio.sleep(0)
        assert box.take() == IMAGE[:50_000]
        await adding
        assert box.take(10**7) == large
        adding = asyncio.create_task(box.add_large(large))
        await asyncio.sleep(0)
        adding.cancel()
    assert backlog == Backlog(in_memory=outbox.MAX_BYTES_IN_MEMORY)


def test_a_large_backlog_refuses_new_work_and_then_even_replies(monkeypatch):
    for name, size in {"MAX_BYTES_IN_MEMORY": 1, "REFUSING_BYTES": 100_000, "MAX_BYTES": 200_000}.items():
        monkeypatch.setattr(outbox, name, size)
    box = Outbox(backlog := Backlog())
    box.add(bytes(100_000))
    with pytest.raises(RpcError, match="Read those first"):
        backlog.check_room()
    box.add(bytes(100_000))
    with pytest.raises(RpcError, match="was carried out"):
        box.add(bytes(100_000))
    assert len(box.take(10**6)) == 200_000
    backlog.check_room()


def test_a_reply_that_the_disk_cannot_take_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(RpcError, match="no room for its reply"):
        Outbox(Backlog(in_memory=outbox.MAX_BYTES_IN_MEMORY)).add(bytes(100_000))


@pytest.mark.anyio
async def test_a_budget_serves_in_order_and_loses_nothing_to_those_who_leave(monkeypatch):
    budget = Budget(10)
    await budget.take(8)
    large, small, late = (asyncio.create_task(budget.take(size)) for size in (9, 2, 8))
    await asyncio.sleep(0)
    assert not small.done()
    large.cancel()
    await small
    budget.give_back(8)
    late.cancel()
    await asyncio.wait([late])
    await budget.take(8)
    monkeypatch.setattr(allowances, "WAIT_SECONDS", 0)
    with pytest.raises(RpcError, match="Too many large requests"):
        await budget.take(1)
