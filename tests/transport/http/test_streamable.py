import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_types.methods import validate_server_result
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS

from tests.support.clients import LEGACY, MODERN, Endpoint, messages_of
from tests.support.processes import eventually

PING = {"name": "ping"}
CLIENT = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.parametrize("revision", KNOWN_PROTOCOL_VERSIONS)
def test_every_revision_gets_results_that_fit_its_schema(host, revision):
    host = host.speaking(revision)
    opening = ("server/discover", {}) if revision == MODERN else ("initialize", {"protocolVersion": revision, **CLIENT})
    for method, params in [opening, ("tools/list", {}), ("tools/call", PING)]:
        validate_server_result(method, revision, host.result(method, params))
    assert host.call("ping") == "pong"


def test_the_handshake_keeps_a_known_revision_and_counters_an_unknown_one(host):
    for asked, agreed in [*((each, each) for each in HANDSHAKE_PROTOCOL_VERSIONS), ("1999-01-01", LEGACY)]:
        result = host.result("initialize", {"protocolVersion": asked, **CLIENT}, headers={"MCP-Protocol-Version": None})
        assert result["protocolVersion"] == agreed


def test_the_url_is_served_with_a_last_slash_too(host):
    assert Endpoint(host.url + "/", host.token).call("ping") == "pong"
    assert Endpoint(host.url + "/", "none").post("ping").headers["www-authenticate"].endswith('/mcp/"')


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_the_answer_comes_in_a_form_that_the_client_takes(host, revision):
    for accept, form in [
        ("application/json", "application/json"),
        ("text/event-stream", "text/event-stream"),
        ("*/*", "application/json"),
        (None, "application/json"),
        ("application/json;q=0, */*", "text/event-stream"),
    ]:
        response = host.speaking(revision).post("tools/call", PING, headers={"Accept": accept})
        assert response.headers["content-type"] == form
        assert messages_of(response)[0]["result"]["content"][0]["text"] == "pong"
    assert host.post("ping", headers={"Accept": "text/html"}).status_code == 406
    assert host.post("ping", headers={"Accept": "text/html;a*=x''%ff"}).status_code == 406


def test_a_client_that_takes_only_json_gets_no_progress(probe):
    params = {"name": "wait", "arguments": {"seconds": 0.1}, "_meta": {"progressToken": 1}}
    response = probe(tools={"wait": {"does": "wait"}}).post(
        "tools/call", params, headers={"Accept": "application/json"}
    )
    assert response.json()["result"]["isError"] is False


def test_a_notification_gets_202_and_no_body(host):
    response = host.post("notifications/initialized", id=None)
    assert (response.status_code, response.content) == (202, b"")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"{", (400, -32700)),
        (b"", (400, -32700)),
        (b'"\xff"', (400, -32700)),
        (b"[" * 100_000, (400, -32700)),
        (b"5", (400, -32600)),
        (b"[]", (400, -32600)),
        (b'{"id": 1, "method": "ping"}', (400, -32600)),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "ping"}', (400, -32600)),
        (b'{"jsonrpc": "2.0", "id": 1, "method": 5}', (400, -32600)),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": [1]}', (400, -32600)),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "nothing"}', (200, -32601)),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call"}', (200, -32602)),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": 5}}', (200, -32602)),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_malformed_message_gets_its_error(host, body, expected):
    assert error_of(host.post_raw(body)) == expected


def test_no_message_makes_the_server_fail(host):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
    names = st.sampled_from(["name", "arguments", "_meta", "requestId", "progressToken", "protocolVersion", "x"])
    values = st.recursive(leaves | st.just("hello"), lambda v: st.lists(v, max_size=2) | st.dictionaries(names, v))
    methods = st.sampled_from(["tools/call", "tools/list", "initialize", "notifications/cancelled", "server/discover"])
    session = host.initialize()

    @settings(max_examples=300)
    @given(st.sampled_from(KNOWN_PROTOCOL_VERSIONS), methods, st.dictionaries(names, values), st.data())
    def check(revision, method, params, data):
        body = json.loads(host.speaking(revision).request(method)["content"])
        body["params"] |= params
        body |= data.draw(st.dictionaries(st.sampled_from(["id", "method", "params", "result"]), values, max_size=1))
        headers = {"MCP-Protocol-Version": revision, "Mcp-Method": method, "Mcp-Name": "hello", **session}
        assert host.post_raw(json.dumps(body), headers).status_code in (200, 202, 400, 404)

    check()


def test_the_modern_envelope_is_enforced(host):
    host = host.speaking(MODERN)
    assert error_of(host.post("tools/call", PING, headers={"Mcp-Name": "hello"})) == (400, -32020)
    assert error_of(host.post("tools/list", headers={"Mcp-Method": None})) == (400, -32020)
    assert error_of(host.post("tools/list", headers={"MCP-Protocol-Version": None})) == (400, -32020)
    assert error_of(host.post("tools/list", headers={"MCP-Protocol-Version": LEGACY})) == (400, -32020)
    assert error_of(host.post_raw('{"jsonrpc": "2.0", "id": 1, "method": "ping"}')) == (400, -32602)
    assert error_of(host.post("ping")) == (404, -32601)


def test_arguments_mirrored_in_headers_must_agree(probe):
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    host = probe(tools={"echo": {"input_schema": schema}}).speaking(MODERN)
    params = {"name": "echo", "arguments": {"region": "eu"}}
    assert host.post("tools/call", params, headers={"Mcp-Param-Region": "eu"}).status_code == 200
    assert error_of(host.post("tools/call", params, headers={"Mcp-Param-Region": "us"})) == (400, -32020)


def test_an_unknown_revision_is_told_the_known_ones(host):
    response = host.speaking("2031-01-01").post("tools/list")
    assert error_of(response) == (400, -32022)
    assert set(response.json()["error"]["data"]["supported"]) == set(KNOWN_PROTOCOL_VERSIONS)


def test_only_the_revision_that_has_batches_takes_one(host):
    batch = json.dumps(
        [
            {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PING},
            {"jsonrpc": "2.0", "method": "notifications/initialized"},
            {"jsonrpc": "2.0", "id": 2, "method": "nothing"},
        ]
    )
    first, second = host.speaking("2025-03-26").post_raw(batch).json()
    assert (first["result"]["content"][0]["text"], second["id"], second["error"]["code"]) == ("pong", 2, -32601)
    assert error_of(host.post_raw(batch)) == (400, -32600)


def test_a_body_past_the_limit_is_refused_whether_or_not_it_declares_its_size(host):
    assert host.call("hello", name="x" * 16_700_000).startswith("Hello, xxx")
    assert host.try_call("hello", name="x" * 16_800_000).status_code == 413
    assert host.post_raw(iter([b" " * 2**20] * 17)).status_code == 413


def test_a_flood_of_small_values_is_refused_but_the_same_as_text_is_not(host):
    for each in ("{},", '"",', '"\\\\",[],'):
        flood = f"[{each * 1_100_000}1]"
        assert "values" in host.post_raw(flood).json()["error"]["message"]
        assert host.call("hello", name=flood) == f"Hello, {flood}!"


def test_a_body_must_be_declared_as_json(host):
    assert host.post("ping", headers={"Content-Type": "text/plain"}).status_code == 415
    assert host.post("ping", headers={"Content-Type": "application/json; charset=utf-8"}).status_code == 200


def test_foreign_hosts_and_origins_are_refused(host, server):
    assert host.post("ping", headers={"Host": "evil.example"}).status_code == 421
    for origin in ["https://evil.example", "null", "http://localhost.evil.example"]:
        assert host.post("ping", headers={"Origin": origin}).status_code == 403
    assert host.post("ping", headers={"Origin": server.url}).status_code == 200


def test_the_public_url_decides_hosts_and_origins(installation, connect, make_tenant):
    host = connect(make_tenant(), via=installation.serve(TOOLHUB_PUBLIC_URL="https://tools.example.com"))
    public = {"Host": "tools.example.com", "Origin": "https://tools.example.com"}
    assert host.post("ping", headers=public).status_code == 200
    assert host.post("ping", headers=public | {"Origin": "http://localhost:3000"}).status_code == 403


def test_other_http_methods_are_not_allowed(host):
    response = httpx2.put(host.url, headers={"Authorization": f"Bearer {host.token}"})
    assert response.status_code == 405
    assert "POST" in response.headers["allow"]


def test_a_session_works_on_another_replica_but_not_for_another_key(host, connect, installation):
    session = host.initialize()
    replica = Endpoint(f"{installation.serve().url}/t/{host.tenant}/mcp", host.token)
    assert replica.post("tools/call", PING, headers=session).status_code == 200
    assert connect(host.tenant).post("tools/call", PING, headers=session).status_code == 404


def test_a_host_cancels_only_its_own_call_though_another_shares_its_key_and_request_id(probe, tmp_path):
    journal = tmp_path / "journal"
    host = probe(tools={"wait": {"does": "wait"}}, journal=str(journal))
    sessions = {"a": host.initialize(), "b": host.initialize(), "sessionless": {}}

    def wait(tag):
        params = {"name": "wait", "arguments": {"seconds": 2, "tag": tag}}
        return messages_of(host.post("tools/call", params, id=7, headers=sessions[tag]))

    with ThreadPoolExecutor() as pool:
        calls = {tag: pool.submit(wait, tag) for tag in sessions}
        eventually(lambda: journal.exists() and journal.read_text().count("started") == 3)
        for tag in ("a", "sessionless"):
            host.post("notifications/cancelled", {"requestId": 7}, id=None, headers=sessions[tag])
    assert calls["a"].result() == []
    assert {"cancelled a", "finished b", "finished sessionless"} <= set(journal.read_text().splitlines())


@pytest.mark.parametrize(("revision", "fate"), [(MODERN, "cancelled"), (LEGACY, "finished")])
def test_closing_the_stream_cancels_only_in_the_modern_revision(probe, tmp_path, revision, fate):
    journal = tmp_path / "journal"
    host = probe(tools={"wait": {"does": "wait"}}, journal=str(journal)).speaking(revision)
    params = {"name": "wait", "arguments": {"seconds": 1.5}, "_meta": {"progressToken": "p"}}
    with host.stream("tools/call", params) as response:
        assert response.headers["content-type"] == "text/event-stream"
    eventually(lambda: fate in journal.read_text())
