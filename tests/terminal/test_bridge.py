import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.environments import PYTHON
from tests.support.servers import free_port
from tests.support.stdio import HANDSHAKE, LineHost, call, line, text
from toolhub.services.tenants import keys

pytestmark = pytest.mark.once


def test_an_absent_server_is_an_error_until_it_is_back(host, installation, laptop, platform):
    port = free_port()
    url = f"http://127.0.0.1:{port}/t/{host.tenant.slug}/mcp"
    with LineHost(laptop.environment, "--url", url, "--key", host.token) as bridge:
        assert f"Cannot reach {url}" in bridge.ask(line("initialize", HANDSHAKE, 1))["error"]["message"]
        server = installation.serve("--port", port)
        assert "result" in bridge.ask(line("initialize", HANDSHAKE, 2))
        server.kill()
        assert bridge.ask(call("ping", 3))["error"]["code"] == 503
        installation.serve("--port", port)
        assert bridge.read()["method"] == "notifications/tools/list_changed"
        assert text(bridge.ask(call("ping", 4))) == "pong"


def test_refusals_answer_the_request_that_caused_them(host, laptop, platform):
    requests = line("initialize", HANDSHAKE, 1) + "{\n" + call("hello", 2, name="x" * 17_000_000) + call("ping", 3)
    output = laptop.run("stdio", "--url", host.url, input=requests, TOOLHUB_KEY=host.token).stdout
    answers = {each["id"]: each for each in map(json.loads, output.splitlines())}
    assert answers[None]["error"]["code"] == -32700
    assert "larger than 16 MiB" in answers[2]["error"]["message"]
    assert text(answers[3]) == "pong"


def test_a_refused_key_is_named_but_not_shown(make_tenant, connect, laptop, platform):
    host = connect(make_tenant())
    keys.revoke_key(platform, host.key)
    done = laptop.run("stdio", "--url", host.url, input=line("initialize", HANDSHAKE, 1), TOOLHUB_KEY=host.token)
    assert "refused the key. Set TOOLHUB_KEY" in json.loads(done.stdout)["error"]["message"]
    assert host.token not in done.stdout + done.stderr


def test_the_bridge_runs_without_the_modules_that_windows_lacks(host, laptop):
    program = (
        "import asyncio, sys; sys.modules.update(dict.fromkeys(['fcntl', 'pwd', 'grp', 'resource', 'termios', "
        "'uvloop', 'toolhub_site.settings'])); from toolhub_site.cli import main; main()"
    )
    command = [PYTHON, "-Pc", program, "stdio", "--url", host.url, "--key", host.token]
    output = subprocess.check_output(command, env=laptop.environment, input=call("ping"), text=True)
    assert text(json.loads(output)) == "pong"


def test_requests_that_find_their_session_forgotten_share_one_new_one(laptop):
    sessions, together = [], threading.Barrier(3)

    class Forgetful(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if message["method"] == "initialize":
                sessions.append(message["params"])
            if forgotten := self.headers["Mcp-Session-Id"] == "1":
                together.wait(30)
            self.send_response(404 if forgotten else 200)
            self.send_header("Mcp-Session-Id", len(sessions))
            self.end_headers()
            if "id" in message and not forgotten:
                self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": {}}).encode())

    requests = line("initialize", HANDSHAKE, 1) + "".join(line("ping", id=each) for each in (2, 3, 4))
    with ThreadingHTTPServer(("127.0.0.1", 0), Forgetful) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        output = laptop.run("stdio", "--url", url, input=requests, TOOLHUB_KEY="key").stdout
        server.shutdown()
    assert [each.get("result") for each in map(json.loads, output.splitlines())] == [{}] * 4
    assert sessions == [HANDSHAKE] * 2
