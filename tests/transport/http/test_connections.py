"""What one HTTP connection may take of the server, before and after its sender is known."""

import asyncio
import contextlib
import resource
import socket
import sys
from urllib.parse import urlsplit

import httpx2
import pytest
import uvicorn
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import keys
from toolhub.transport.http import connections

pytestmark = pytest.mark.once
MIB = 2**20


def head(path, *lines):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: 127.0.0.1", *lines, "", ""]).encode()


def answer_to(server, data):
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=30) as connection:
        connection.sendall(data)
        return connection.recv(4096)


def test_only_an_admin_or_a_provisioning_key_may_send_a_large_body(server, platform):
    def cookie(**fields):
        browser = Client()
        browser.force_login(User.objects.create(**fields))
        return f"Cookie: {settings.SESSION_COOKIE_NAME}={browser.cookies[settings.SESSION_COOKIE_NAME].value}"

    def may_send(size, path, *lines):
        answer = answer_to(server, head(path, f"Content-Length: {size}", "Expect: 100-continue", *lines))
        return {b"100": True, b"413": False}[answer.split()[1]]

    admin, member = cookie(username="uploader", is_superuser=True), cookie(username="member")
    key = f"Authorization: Bearer {keys.create_key(platform, None, NewKey(), provisioning=True).token}"
    for path, sender, limit in [
        ("/admin/", "Cookie: a=b", MIB),
        ("/admin/", member, MIB),
        ("/admin/", key, MIB),
        ("/admin/", admin, 1024 * MIB),
        ("/api/v1/tenants/", "Authorization: Bearer thp_wrong", MIB),
        ("/api/v1/tenants/", key, 32 * MIB),
    ]:
        assert may_send(limit, path, sender)
        assert not may_send(limit + 1, path, sender)
    assert httpx2.post(f"{server.url}/admin/login/", content=iter([bytes(MIB)] * 2)).status_code == 413


def test_a_browser_that_sends_too_much_gets_a_page_with_a_way_back(server):
    address = f"{server.url}/me/login/"
    page = httpx2.post(address, content=bytes(MIB + 1), headers={"Accept": "text/html,*/*;q=0.8", "Referer": address})
    assert (page.status_code, page.headers["Content-Type"]) == (413, "text/html; charset=utf-8")
    assert "larger than 1 MiB" in page.text
    assert f'"{address}">Go back' in page.text
    assert httpx2.post(address, content=bytes(MIB + 1)).json()["code"] == "content_too_large"


def test_headers_without_end_are_refused(server, host):
    for start in (b"GET /", b"GET / HTTP/1.1\r\nCookie: "):
        assert b"larger than 64 KiB" in answer_to(server, start.ljust(64 * 1024 + 1, b"a"))
    assert host.post("ping", headers={"Cookie": "a" * 60_000}).status_code == 200


def test_a_request_that_stalls_loses_its_connection_but_a_slow_answer_does_not(monkeypatch):
    monkeypatch.setattr(connections, "POLL_SECONDS", 0.2)

    async def slow(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        await asyncio.sleep(1)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"late"})

    async def all_that_answers(port, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            writer.write(data)
            return await asyncio.wait_for(reader.read(), 30)

    async def scenario():
        server = uvicorn.Server(
            uvicorn.Config(slow, http=connections.BoundedConnection, lifespan="off", log_config=None)
        )
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving, port = asyncio.create_task(server.serve([listener])), listener.getsockname()[1]
            sent = (b"", b"POST / HT", head("/", "Content-Length: 5") + b"a", head("/", "Connection: close"))
            answers = await asyncio.gather(*(all_that_answers(port, each) for each in sent))
            server.should_exit = True
            await serving
        return answers

    *stalled, answered = asyncio.run(scenario())
    assert stalled == [b""] * 3
    assert b"late" in answered


def test_a_reader_that_stalls_loses_its_connection_but_a_slow_one_does_not(monkeypatch):
    monkeypatch.setattr(connections, "POLL_SECONDS", 0.5)
    size, ended = 8 * MIB, {}

    async def large(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % size)]})
        for _ in range(size // 2**16):
            await send({"type": "http.response.body", "body": bytes(2**16), "more_body": True})
        await send({"type": "http.response.body"})
        ended[scope["path"]].set()

    async def bytes_read(port, path):
        ended[path] = asyncio.Event()
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        count = 0
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            writer.write(head(path, "Connection: close"))
            if path == "/stalled":
                await asyncio.wait_for(ended[path].wait(), 30)
            while data := await reader.read(2**16):
                count += len(data)
                await asyncio.sleep(0.015)
        return count

    async def scenario():
        server = uvicorn.Server(
            uvicorn.Config(large, http=connections.BoundedConnection, lifespan="off", log_config=None)
        )
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving, port = asyncio.create_task(server.serve([listener])), listener.getsockname()[1]
            counts = await asyncio.gather(bytes_read(port, "/stalled"), bytes_read(port, "/slow"))
            server.should_exit = True
            await serving
        return counts

    stalled, slow = asyncio.run(scenario())
    assert stalled < size < slow


def test_a_long_pipeline_is_answered_in_part_and_then_closed(server):
    def answers_to(count):
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=30) as connection:
            connection.sendall(head("/t/none/mcp") * (count - 1) + head("/t/none/mcp", "Connection: close"))
            return connection.makefile("rb").read().count(b"HTTP/1.1 401")

    assert answers_to(100) == 100
    assert connections.MAX_PIPELINED <= answers_to(500) < 500


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows another process's limits")
def test_the_server_may_hold_more_connections_than_a_shell_allows(installation):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        server = installation.serve()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert resource.prlimit(server.popen.pid, resource.RLIMIT_NOFILE)[0] == min(hard, 65_536)
