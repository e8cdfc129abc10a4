import contextlib
import json

import httpx2
import pytest

from tests.support.processes import eventually
from tests.support.stdio import HANDSHAKE, call, line, text
from toolhub.services.tenants import keys


class Stream:
    def __init__(self, http, response):
        self.http = http
        self._data = (each[5:].strip() for each in response.iter_lines() if each.startswith("data:"))
        self.path = next(self._data)
        self.messages = map(json.loads, self._data)

    def post(self, body, base="", **headers):
        return self.http.post(base + self.path, content=body, headers=headers).status_code


@contextlib.contextmanager
def stream_of(host):
    base, _, path = host.url.removesuffix("mcp").partition("/t/")
    headers = {"Authorization": f"Bearer {host.token}", "Content-Type": "application/json"}
    with (
        httpx2.Client(base_url=base, headers=headers, timeout=30) as http,
        http.stream("GET", f"/t/{path}sse/") as response,
    ):
        stream = Stream(http, response)
        assert stream.post(line("initialize", HANDSHAKE | {"protocolVersion": "2024-11-05"}, "i")) == 202
        assert next(stream.messages)["result"]["protocolVersion"] == "2024-11-05"
        yield stream


def test_the_message_url_is_the_callers_alone_and_is_checked_like_the_endpoint(host, connect):
    with stream_of(host) as stream:
        assert stream.path.startswith(f"/t/{host.tenant.slug}/messages?")
        assert stream.post(call("ping"), Authorization=f"Bearer {connect(host.tenant).token}") == 404
        assert stream.post(call("ping"), Authorization="") == 401
        assert stream.post(call("ping"), Origin="https://other.example") == 403
        assert stream.post(call("ping"), Host="other.example") == 421
        assert stream.post(call("ping"), **{"Content-Type": "text/plain"}) == 415
        assert stream.post(call("hello", name="x" * 17_000_000)) == 413
        assert stream.post("{") == 400
        assert stream.http.post(f"/t/{host.tenant.slug}/sse", content=call("ping")).status_code == 405
        assert stream.post(f"[{call('ping', 7)}]") == 202
        assert [(each["id"], text(each)) for each in next(stream.messages)] == [(7, "pong")]


def test_the_stream_ends_with_its_key(host, platform):
    with stream_of(host) as stream:
        keys.revoke_key(platform, host.key)
        assert list(stream.messages) == []


def test_one_call_of_a_batch_can_be_cancelled(acme, journal):
    with stream_of(acme) as stream:
        stream.post(f"[{call('wait', 7, seconds=60)}]")
        eventually(lambda: "started" in journal.read_text())
        stream.post(line("notifications/cancelled", {"requestId": 7}))
        eventually(lambda: "cancelled" in journal.read_text())


def test_a_client_that_leaves_takes_its_calls_along(acme, journal):
    with stream_of(acme) as stream:
        stream.post(call("wait", seconds=60))
        eventually(lambda: "started" in journal.read_text())
    eventually(lambda: "cancelled" in journal.read_text())


@pytest.mark.once
def test_another_replica_takes_the_posts_and_a_stop_lets_calls_finish(acme, connect, installation, redis, journal):
    holder, other = (installation.serve(TOOLHUB_REDIS_URL=redis.url) for _ in range(2))
    with stream_of(connect(acme.tenant, via=holder)) as stream:
        eventually(lambda: stream.post(line("notifications/initialized"), other.url) == 202)
        assert stream.post(call("wait", 2, seconds=1), other.url) == 202
        eventually(lambda: "started" in journal.read_text())
        holder.popen.terminate()
        assert [text(each) for each in stream.messages] == [f"waited in {holder.popen.pid}"]
        assert holder.popen.wait(15) == 0
        assert stream.post(call("ping"), other.url) == 404
