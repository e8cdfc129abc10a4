"""The real Codex program, with no account, on the snippet that `serve --demo` prints."""

import json
import os
import subprocess
import textwrap

import pytest

from tests.support.processes import program

# The model provider is never called; it only keeps Codex from asking for a login.
CONFIG = """
check_for_update_on_startup = false
model = "none"
model_provider = "none"
analytics.enabled = false
features.plugins = false
model_providers.none = { name = "none", base_url = "%s/no-model", wire_api = "responses" }
"""


class Codex:
    def __init__(self, process):
        self.process = process
        self.last_id = 0

    def send(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        reply = next(each for each in map(json.loads, self.process.stdout) if each.get("id") == self.last_id)
        assert "result" in reply, reply
        return reply["result"]


@pytest.fixture
def codex(fresh, tmp_path):
    command = program("codex", "npm install --prefix build @openai/codex")
    server = fresh.serve("--demo")
    snippet = textwrap.dedent(server.wait_for(r"(?s)config\.toml:\n(.*?)\n\n")[1])
    (home := tmp_path / "codex").mkdir()
    (home / "config.toml").write_text(CONFIG % server.url + snippet)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": home}
    with subprocess.Popen([command, "app-server"], env=os.environ | {"CODEX_HOME": str(home)}, **options) as process:
        yield Codex(process)
        process.terminate()


def test_codex_lists_reads_and_searches_the_demo_files(codex):
    codex.ask("initialize", clientInfo={"name": "test", "version": "1"})
    codex.send({"method": "initialized"})
    thread = codex.ask("thread/start")["thread"]["id"]

    def call(tool, **arguments):
        result = codex.ask("mcpServer/tool/call", threadId=thread, server="demo", tool=tool, arguments=arguments)
        return result["content"][0]["text"]

    assert "handbook/leave.md" in call("list_files").splitlines()
    assert call("read_file", path="handbook/leave.md").startswith("1: # Leave")
    assert call("search_in_files", keyword="RECEIPTS") == "handbook/expenses.md:3: Hand in receipts within 30 days."
