"""HTTP tools through Toolhub, with keys, a secret, limits and the log on, beside MCP Toolbox and FastMCP.

It needs wrk and nginx, and a virtual environment that holds toolbox-server, fastmcp, uvloop and httptools.
"""

import argparse
import json
import os
import subprocess
import tempfile
import venv
from contextlib import ExitStack
from pathlib import Path

from bench.load import CLIENT_CORE, LEGACY, Target, load, summary
from bench.servers import HIGH_LIMIT, Toolhub, free_port, serving

PEERS = Path(__file__).with_name("peers")
INVOICE = {"id": "A17", "customer": "Initech", "total": 1250, "currency": "EUR", "status": "paid"}
CALLS = {
    "GET": ("get_invoice", {"id": "A17", "expand": "lines"}, "Initech"),
    "GET, 25 KB": ("list_invoices", {}, "Initech"),
    "POST": ("add_invoice", {"customer": "Initech", "total": 1250}, "Initech"),
}
NGINX = """daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off; keepalive_requests 10000000; default_type application/json;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 127.0.0.1:%d; location /list { root .; } location / { return 200 '%s'; } }
}"""


def manifest(service_url: str) -> dict:
    def taking(**types: str) -> dict:
        return {"type": "object", "properties": {name: {"type": each} for name, each in types.items()}}

    tools = {
        "get_invoice": {"path": "/invoices/{id}", "input_schema": taking(id="string", expand="string")},
        "list_invoices": {"path": "/list"},
        "add_invoice": {
            "method": "POST",
            "path": "/invoices",
            "input_schema": taking(customer="string", total="integer"),
        },
    }
    source = {"kind": "http", "base_url": service_url, "allow_private_network": True, "tools": tools}
    return {
        "sources": {"billing": source | {"headers": {"Authorization": "Bearer not-a-real-secret"}}},
        "tenants": {"bench": {"tools": ["billing/*"], "rate_limit": HIGH_LIMIT}},
    }


def start_service(stack: ExitStack) -> str:
    """nginx, on the core that makes the load."""
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    (folder / "list").write_text(json.dumps([INVOICE] * 280))
    (folder / "nginx.conf").write_text(NGINX % (port, json.dumps(INVOICE)))
    command = ["taskset", "-c", str(CLIENT_CORE), "nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
    stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
    return f"http://127.0.0.1:{port}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path("build/http-peers"), help="made if it is missing")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--revision", default=LEGACY)
    options = parser.parse_args()
    programs = options.peers / "bin"
    if not options.peers.exists():
        venv.create(options.peers, with_pip=True)
        subprocess.run(
            [programs / "pip", "install", "-q", "toolbox-server", "fastmcp", "uvloop", "httptools"], check=True
        )

    with ExitStack() as stack:
        url = start_service(stack)
        toolhub = Toolhub(manifest(url))
        token = toolhub.run("key", "create", "bench")
        environment = os.environ | {"SERVICE_URL": url, "FASTMCP_CHECK_FOR_UPDATES": "off"}
        # The package's launcher would leave the Go program running when it is stopped.
        binary = next(options.peers.glob("lib/*/site-packages/toolbox_server/bin/toolbox"))
        binary.chmod(0o755)
        toolbox = [str(binary), "--config", str(PEERS / "toolbox_http.yaml"), "--port", "{port}"]
        toolbox += ["--address", "127.0.0.1", "--disable-version-check", "--log-level", "ERROR"]
        fastmcp = [str(programs / "python"), str(PEERS / "fastmcp_http.py"), "{port}", url]
        server = stack.enter_context(toolhub.serving())
        targets = {
            "Toolhub": Target(server.port, "/t/bench/mcp", token),
            "Toolbox": Target(stack.enter_context(serving(toolbox, environment)).port),
            "FastMCP": Target(stack.enter_context(serving(fastmcp, environment)).port),
        }
        for label, call in CALLS.items():
            runs = {name: [] for name in targets}
            # The first round warms up. The servers take turns, so that drift in the machine hits all.
            for seconds in [1] + [options.seconds] * options.rounds:
                for name, target in targets.items():
                    runs[name].append(load(target, *call, revision=options.revision, seconds=seconds))
            ours = summary(runs["Toolhub"][1:]).per_second
            for name, each in runs.items():
                run = summary(each[1:])
                ratio = "" if name == "Toolhub" else f"; Toolhub is {ours / run.per_second:.1f}x"
                print(f"{label}: {name} {run.per_second:,.0f}/s (p99 {run.p99_ms:.1f} ms){ratio}", flush=True)
        print(f"Toolhub's peak resident size: {server.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
