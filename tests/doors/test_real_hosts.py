"""The real Codex and the real Inspector, through the doors other than Streamable HTTP."""

import json
import os
import subprocess

import pytest

from tests.hosts.test_codex import CONFIG, Codex
from tests.support.processes import TOOLHUB, program

pytestmark = pytest.mark.once


def test_codex_calls_through_the_bridge_and_reads_a_local_folder(host, server, tmp_path):
    (home := tmp_path / "codex").mkdir()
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
    (home / "config.toml").write_text(CONFIG % server.url + entries)
    command = [program("codex", "npm install --prefix build @openai/codex"), "app-server"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": home}
    with subprocess.Popen(command, env=os.environ | {"CODEX_HOME": str(home)}, **options) as process:
        codex = Codex(process)
        codex.ask("initialize", clientInfo={"name": "test", "version": "1"})
        codex.send({"method": "initialized"})
        thread = codex.ask("thread/start")["thread"]["id"]
        results = [
            codex.ask("mcpServer/tool/call", threadId=thread, server=name, tool=tool, arguments=arguments)
            for name, tool, arguments in [("bridged", "ping", {}), ("local", "read_file", {"path": "a.txt"})]
        ]
        process.terminate()
    assert [result["content"][0]["text"] for result in results] == ["pong", "1: first"]


@pytest.mark.parametrize("door", ["sse", "bridged", "local"])
def test_the_inspector_calls_a_tool(door, host, tmp_path):
    inspector = program("mcp-inspector", "npm install --prefix build @modelcontextprotocol/inspector")
    on_stdio = {"command": TOOLHUB, "env": {"TOOLHUB_KEY": host.token, "TOOLHUB_HOME": str(tmp_path / "home")}}
    headers = {"Authorization": f"Bearer {host.token}"}
    servers = {
        "sse": {"type": "sse", "url": host.url.replace("/mcp", "/sse"), "headers": headers},
        "bridged": on_stdio | {"args": ["stdio", "--url", host.url]},
        "local": on_stdio | {"args": ["stdio", "--root", str(tmp_path)]},
    }
    (config := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    command = [inspector, "--cli", "--config", config, "--server", door, "--method", "tools/call"]
    command += ["--tool-name", "hello", "--tool-arg", "name=Ada"]
    output = subprocess.check_output(command, env=os.environ | {"HOME": str(tmp_path)}, stdin=subprocess.DEVNULL)
    assert json.loads(output)["content"][0]["text"] == "Hello, Ada!"
