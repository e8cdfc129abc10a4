"""The real Codex and the real Inspector, through the transports other than Streamable HTTP."""

import json
import os
import subprocess

import pytest

from tests.support.codex import Codex
from tests.support.processes import TOOLHUB, program

pytestmark = pytest.mark.once


def test_codex_calls_through_the_bridge_and_reads_a_local_folder(host, server, tmp_path):
    (tmp_path / "a.txt").write_text("first\n")
    entries = f"""
        [mcp_servers.bridged]
        command = "{TOOLHUB}"
        args = ["stdio", "--url", "{host.url}"]
        env = {{ TOOLHUB_KEY = "{host.token}" }}
        [mcp_servers.local]
        command = "{TOOLHUB}"
        args = ["stdio", "--root", "{tmp_path}"]
        env = {{ TOOLHUB_HOME = "{tmp_path}/home" }}
    """
    with Codex(tmp_path, server, entries).running() as call:
        assert call("bridged", "ping")[0]["text"] == "pong"
        assert call("local", "read_file", path="a.txt")[0]["text"] == "1: first"


@pytest.mark.parametrize("transport", ["sse", "bridged", "local"])
def test_the_inspector_calls_a_tool(transport, host, tmp_path):
    inspector = program("mcp-inspector", "npm install --prefix build @modelcontextprotocol/inspector")
    on_stdio = {"command": TOOLHUB, "env": {"TOOLHUB_KEY": host.token, "TOOLHUB_HOME": str(tmp_path / "home")}}
    headers = {"Authorization": f"Bearer {host.token}"}
    servers = {
        "sse": {"type": "sse", "url": host.url.replace("/mcp", "/sse"), "headers": headers},
        "bridged": on_stdio | {"args": ["stdio", "--url", host.url]},
        "local": on_stdio | {"args": ["stdio", "--root", str(tmp_path)]},
    }
    (config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    command = [inspector, "--cli", "--config", config, "--server", transport, "--method", "tools/call"]
    command += ["--tool-name", "hello", "--tool-arg", "name=Ada"]
    output = subprocess.check_output(command, env=os.environ | {"HOME": str(tmp_path)}, stdin=subprocess.DEVNULL)
    assert json.loads(output)["content"][0]["text"] == "Hello, Ada!"
