import socket
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import dataclass

import httpx2
import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink

from tests.support.lark import Lark
from tests.support.processes import eventually
from tests.support.servers import free_port
from tests.support.web import WebService, reply
from toolhub.models import Source
from toolhub.services.credentials import credentials
from toolhub.services.credentials.credentials import CredentialValues

PRIVATE = {"allow_private_network": True}
MCP_RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "act", "inputSchema": {"type": "object"}}]},
}


@dataclass
class Service:
    settings: dict
    tool: str
    arguments: dict
    stop: object
    start: object


def answer_as_mcp(request):
    if request.method != "POST" or "id" not in request.json:
        return reply(status=202 if request.method == "POST" else 405)
    result = MCP_RESULTS.get(request.json["method"], {"content": [{"type": "text", "text": "ok"}]})
    return reply({"jsonrpc": "2.0", "id": request.json["id"], "result": result})


def over_http(web, settings, tool, **arguments):
    working = web.answer
    return Service(
        settings | PRIVATE,
        tool,
        arguments,
        stop=lambda: setattr(web, "answer", lambda request: reply(b"Acme's private order", 500)),
        start=lambda: setattr(web, "answer", working),
    )


def start_service(kind, stack, folder):
    if kind == "sql":
        path, away = folder / "shop.sqlite3", folder / "away"
        with closing(sqlite3.connect(path)) as database:
            database.execute("CREATE TABLE orders (id)")
        settings = {"path": str(path), "describe": True}
        return Service(settings, "list_tables", {}, lambda: path.rename(away), lambda: away.rename(path))
    if kind == "email":
        port, running = free_port(), stack.enter_context(ExitStack())

        def start():
            (controller := Controller(Sink(), "127.0.0.1", port)).start()
            running.callback(controller.stop)

        start()
        settings = {"host": "127.0.0.1", "port": port, "security": "none", "sender": "tools@example.com"}
        mail = {"to": ["ada@example.com"], "subject": "Hello", "body": "Hello."}
        settings |= PRIVATE | {"allowed_recipients": ["example.com"]}
        return Service(settings, "send_email", mail, running.close, start)
    web = stack.enter_context(Lark() if kind == "lark" else WebService())
    match kind:
        case "lark":
            service = over_http(web, web.settings, "send_lark_text", email="ada@example.com", text="Hello")
            # Lark's 500 is retried after pauses, and a dropped connection at once.
            service.stop = lambda: setattr(web, "answer", lambda request: b"")
            return service
        case "http":
            return over_http(web, {"base_url": web.url, "tools": {"act": {"path": "/"}}}, "act")
        case "openapi":
            document = '{"openapi": "3.0.0", "paths": {"/": {"get": {"operationId": "act"}}}}'
            return over_http(web, {"base_url": web.url, "document_text": document}, "act")
        case "elasticsearch":
            return over_http(web, {"url": web.url}, "elasticsearch_query", path="/logs/_search")
    web.answer = answer_as_mcp
    return over_http(web, {"url": web.url}, "act")


@pytest.fixture
def serve(make_source, make_tenant, connect, tmp_path):
    with ExitStack() as stack:

        def serve(kind):
            service = start_service(kind, stack, tmp_path)
            make_source("up", **service.settings | {"kind": kind})
            return service, connect(make_tenant(tools=["up/*"]))

        yield serve


@pytest.fixture
def health(api):
    return lambda: api("GET sources/up/health/")


@pytest.mark.once
@pytest.mark.parametrize("kind", ["http", "openapi", "elasticsearch", "sql", "email", "lark", "mcp"])
def test_five_failures_in_a_row_mark_a_source_and_one_success_clears_it(serve, health, kind):
    service, host = serve(kind)
    host.call(service.tool, **service.arguments)
    assert eventually(lambda: health()["checked_at"])
    service.stop()
    for _ in range(4):
        host.error(service.tool, **service.arguments)
    eventually(lambda: health()["failures"] == 4)
    assert health()["problem"] == ""
    host.error(service.tool, **service.arguments)
    assert "private order" not in eventually(lambda: health()["problem"])

    service.start()
    host.call(service.tool, **service.arguments)
    eventually(lambda: (health()["problem"], health()["failures"]) == ("", 0))


def test_a_failing_source_shows_everywhere_and_any_process_clears_it(serve, health, api, admin_client, server):
    service, host = serve("http")
    assert health()["checked_at"] is None
    host.call("act")
    eventually(lambda: health()["checked_at"])
    # Other processes have seen three failures, and this one sees the rest.
    Source.objects.filter(name="up").update(failures=3)
    service.stop()
    for _ in range(2):
        host.error("act")
    cause = eventually(lambda: health()["problem"])
    assert cause == "The service answered HTTP 500 Internal Server Error."
    api("POST sources/up/reload/")

    source = Source.objects.get(name="up")
    assert f"The source up is failing. {cause}" in admin_client.get("/admin/").text
    assert ">failing<" in admin_client.get("/admin/toolhub/source/").text
    for page in ("", f"{source.pk}/", f"{source.pk}/health/"):
        assert cause in admin_client.get(f"/admin/toolhub/source/{page}").text
    metrics = httpx2.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {api.token}"}).text
    assert 'toolhub_source_failing{source="up",tenant=""} 1.0' in metrics

    service.start()
    assert not api(f"POST tenants/{host.tenant}/try/", {"tool": "act"})["is_error"]
    eventually(lambda: health()["problem"] == "")


@pytest.mark.once
def test_a_failed_reload_marks_a_server_until_it_answers_again(serve, health, api):
    service, host = serve("mcp")
    for recover in (lambda: host.call("act"), lambda: api("POST sources/up/reload/")):
        host.call("act")
        service.stop()
        api("POST sources/up/reload/", status=400)
        assert "HTTP 500" in health()["problem"]
        service.start()
        recover()
        eventually(lambda: health()["problem"] == "")


@pytest.mark.once
def test_a_callers_mistake_or_own_credential_does_not_count(make_source, make_tenant, connect, platform, health):
    with WebService(lambda request: reply(status=int(request.target[1:]))) as web:
        settings = {"base_url": web.url, "tools": {"act": {"path": "/{status}"}}, **PRIVATE}
        make_source("up", kind="http", headers={"X-Token": "${tenant.TOKEN}"}, **settings)
        tenant = make_tenant(tools=["up/*"])
        credentials.set_values(platform, "up", tenant, "tenant", CredentialValues(secrets={"TOKEN": "a-wrong-one"}))
        host = connect(tenant)
        for status in ("400", "401", "403", "404", "422", "429", "500"):
            host.error("act", status=status)
        assert eventually(lambda: health()["failures"]) == 1


@pytest.mark.once
def test_testing_a_connection_says_what_it_tried(api):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        api(
            "POST sources/",
            {"name": "up", "kind": "http", "base_url": f"http://127.0.0.1:{port}", **PRIVATE},
        )
        message = api("POST sources/up/test/")["message"]
    assert message.startswith(f"Connected to 127.0.0.1 on port {port}. The service was sent no request")
    assert f"on port {port}: Connection refused" in str(api.refused("POST sources/up/test/"))
