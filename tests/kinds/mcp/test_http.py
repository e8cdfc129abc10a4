"""Servers at a URL that frame, cut and secure their answers in the ways that the specification allows."""

import json
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from tests.support.clients import LEGACY, MODERN, messages_of
from tests.support.processes import eventually
from toolhub.guards.outbound.exchange import Reply
from toolhub.kinds.mcp.events import ReplyParser
from toolhub.services.errors import Invalid

pytestmark = pytest.mark.once
STREAM = {"Content-Type": "text/event-stream"}
GREETING = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
TOOLS = {"tools": [{"name": "act", "inputSchema": {"type": "object", "properties": {"how": {"type": "string"}}}}]}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *details):
        pass

    def reply(self, status, headers=(), body=""):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        if self.headers["Last-Event-ID"] == "7":
            return self.reply(200, STREAM, f"data: {self.server.owed}\n\n")
        return self.reply(405)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append(method := message["method"])
        how = message.get("params", {}).get("arguments", {}).get("how")
        result = {"initialize": GREETING, "tools/list": TOOLS}.get(
            method, {"content": [{"type": "text", "text": "ok"}]}
        )
        answer = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result})
        if method == "initialize":
            self.reply(200, {"Mcp-Session-Id": "one"}, answer)
        elif "id" not in message or self.headers["Mcp-Session-Id"] != "one":
            self.reply(400 if "id" in message else 202, {"Mcp-Session-Id": "wrong"})
        elif how == "resume":
            self.server.owed = answer
            self.reply(200, STREAM, "id: 7\nretry: 1\ndata:\n\n")
        elif how == "chatter":
            notes = ({"method": "notifications/message", "params": {"level": "info", "data": n}} for n in range(3000))
            messages = [*(json.dumps({"jsonrpc": "2.0"} | each) for each in notes), answer]
            self.reply(200, STREAM, "".join(f"data: junk\n\ndata: {each}\n\n" for each in messages))
        elif how == "many":
            self.reply(200, {}, answer.replace('"content"', f'"structuredContent": {[0] * 1_100_000}, "content"'))
        elif how in ("linger", "hang"):
            self.reply(200, STREAM, f"data: {answer}\r\n\r\n" if how == "linger" else ": wait\n\n")
            self.rfile.read()
        else:
            self.reply(
                *{
                    "cut": (200, STREAM, "data: {"),
                    "page": (200, {}, "<html>"),
                    "fail": (502, {}, "<html>"),
                    "away": (307, {"Location": "http://127.0.0.1:1/mcp"}),
                    "half": (200, {}, answer.replace("ok", r"ok\ud83d")),
                }.get(how, (200, {}, answer))
            )


@pytest.fixture
def upstream():
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.heard, server.certificate = [], authority.cert_pem.bytes().decode()
        server.settings = {
            "kind": "mcp",
            "url": f"https://127.0.0.1:{server.server_port}",
            "allow_private_network": True,
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_private_authority_is_trusted_only_when_given(upstream, make_source):
    with pytest.raises(Invalid, match="ca_certificate"):
        make_source("up", **upstream.settings)


def test_each_way_to_answer_gives_the_result_or_names_the_fault(upstream, make_source, make_tenant, connect):
    make_source("up", **upstream.settings, ca_certificate=upstream.certificate, timeout=2)
    host = connect(make_tenant(tools=["up/*"]))
    assert [host.call("act", how=how) for how in ("plain", "resume", "linger", "half")] == ["ok", "ok", "ok", "ok?"]
    faults = {"cut": "may have acted", "page": "not MCP", "fail": "HTTP 502", "away": "redirected", "hang": "silent"}
    for how, words in faults.items():
        assert words in host.error("act", how=how)
    eventually(lambda: "notifications/cancelled" in upstream.heard)
    assert upstream.heard.count("tools/call") == 9


def test_a_flood_of_events_arrives_whole_and_in_order_but_too_many_values_do_not(
    upstream, make_source, make_tenant, connect
):
    make_source("up", **upstream.settings, ca_certificate=upstream.certificate)
    host = connect(make_tenant(tools=["up/*"]))
    *notes, answer = messages_of(host.try_call("act", how="chatter"))
    assert [each["params"]["data"] for each in notes] == list(range(3000))
    assert answer["result"]["content"][0]["text"] == "ok"
    assert "more than 1,000,000 values" in host.error("act", how="many")
    assert host.call("act") == "ok"


@given(st.lists(st.text("ab é", min_size=1)), st.sampled_from(["\n", "\r", "\r\n"]), st.integers(1, 9))
def test_events_are_the_same_wherever_the_stream_is_cut(texts, end, size):
    heard = []
    body, head = (
        ReplyParser(lambda *event: heard.append(event[1:])),
        Reply(200, {b"content-type": b"text/event-stream"}, b""),
    )
    stream = "".join(f": note{end}event: x{end}data: {text}{end}data:2{end}{end}" for text in texts).encode()
    for start in range(0, len(stream), size):
        body.feed(head, stream[start : start + size])
    assert heard == [(b"x", f"{text}\n2".encode()) for text in texts]


def test_the_settings_are_shown_without_the_sdk():
    code = "import sys, toolhub.kinds.mcp as m; m.KIND.config_type.model_json_schema(); print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_lists_ask_nothing_of_a_server(upstream, make_source, make_tenant, connect):
    make_source("up", **upstream.settings, ca_certificate=upstream.certificate)
    upstream.shutdown()
    assert list(connect(make_tenant(tools=["up/*"])).tools()) == ["act"]


class Moody(Handler):
    """Has no session. It speaks `server.era`, or answers every message with `server.status`."""

    def do_GET(self):
        self.reply(200, STREAM, self.server.events)
        self.rfile.read()

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, params, era = message["method"], message.get("params", {}), self.server.era
        if self.server.status or "id" not in message:
            return self.reply(self.server.status or 202)
        hints = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        results = {
            "initialize": GREETING,
            "server/discover": {"supportedVersions": [era], "capabilities": {"tools": {}}, **hints},
            "tools/list": self.server.pages[params.get("cursor")],
        }
        answer = {"result": results.get(method, {"content": [{"type": "text", "text": era}]})}
        if self.headers.get("MCP-Protocol-Version", LEGACY) != era:
            answer = {"error": {"code": -32022, "message": "Unsupported protocol version"}}
        return self.reply(400 if "error" in answer else 200, {}, json.dumps({"jsonrpc": "2.0", "id": 0} | answer))


@pytest.fixture
def moody(upstream):
    upstream.RequestHandlerClass = Moody
    upstream.era, upstream.status, upstream.events, upstream.pages = MODERN, 0, "", {None: TOOLS}
    upstream.settings["ca_certificate"] = upstream.certificate
    return upstream


def page(name, header="Region", **more):
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": header}}}
    return {"tools": [{"name": name, "inputSchema": schema}], **more}


def test_an_empty_cursor_is_followed_and_a_tool_with_an_invalid_header_is_left_out(moody, make_source):
    moody.pages = {None: page("a", nextCursor=""), "": page("b", nextCursor="2"), "2": page("c", "no spaces")}
    assert {tool.name for tool in make_source("up", **moody.settings).tools.all()} == {"a", "b"}


def test_a_server_that_changes_its_era_is_greeted_again(moody, make_source, make_tenant, connect):
    make_source("up", **moody.settings)
    host = connect(make_tenant(tools=["up/*"]))
    for moody.era in (LEGACY, MODERN, LEGACY):
        assert host.call("act") == moody.era


@pytest.mark.parametrize(
    ("status", "events", "words"),
    [(503, "", "HTTP 503"), (405, "event: endpoint\ndata: http://127.0.0.1:1/\n\n", "another origin")],
)
def test_a_failure_to_connect_names_the_cause_without_waiting(moody, make_source, status, events, words):
    moody.status, moody.events = status, events
    began = time.monotonic()
    with pytest.raises(Invalid, match=words):
        make_source("up", **moody.settings)
    assert time.monotonic() - began < 30


def test_events_follow_the_standard_on_byte_order_marks_and_ids():
    heard = []
    body, head = (
        ReplyParser(lambda *event: heard.append(event[2])),
        Reply(200, {b"content-type": b"text/event-stream"}, b""),
    )
    body.feed(head, "\ufeffdata: a\nid: 1\n\n\ufeffdata: b\nid: \0\n\n".encode())
    assert (heard, body.last_id) == ([b"a"], "1")
