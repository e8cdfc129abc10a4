"""The real Codex program as a host, with no account."""

import itertools
import json
import os
import subprocess
from contextlib import contextmanager

from tests.support.processes import program

# The model provider is never called; it only keeps Codex from asking for a login.
_CONFIG = """
check_for_update_on_startup = false
model = "none"
model_provider = "none"
analytics.enabled = false
features.plugins = false
model_providers.none = { name = "none", base_url = "%s/no-model", wire_api = "responses" }
"""


class Codex:
    """A home in `folder`, whose config.toml ends with `entries`."""

    def __init__(self, folder, server, entries):
        self.command = program("codex", "npm install --prefix build @openai/codex")
        self.home = folder / "codex"
        self.home.mkdir()
        (self.home / "config.toml").write_text(_CONFIG % server.url + entries)
        self.environment = os.environ | {"CODEX_HOME": str(self.home)}

    @contextmanager
    def running(self):
        """Gives `call(server, tool, **arguments)`, which answers the result's content."""
        ids, pipes = itertools.count(1), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

        def send(**message):
            print(json.dumps(message), file=process.stdin, flush=True)

        def ask(method, **params):
            send(id=(request_id := next(ids)), method=method, params=params)
            reply = next(each for each in map(json.loads, process.stdout) if each.get("id") == request_id)
            assert "result" in reply, reply
            return reply["result"]

        def call(server, tool, /, **arguments):
            return ask("mcpServer/tool/call", threadId=thread, server=server, tool=tool, arguments=arguments)["content"]

        with subprocess.Popen([self.command, "app-server"], env=self.environment, cwd=self.home, **pipes) as process:
            try:
                ask("initialize", clientInfo={"name": "test", "version": "1"})
                send(method="initialized")
                thread = ask("thread/start")["thread"]["id"]
                yield call
            finally:
                process.terminate()
