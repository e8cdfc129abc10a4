"""Two ways to be a stdio host of the real `toolhub` command: the official client, and plain lines."""

import json
import subprocess

from mcp import Client, StdioServerParameters

from tests.support.processes import TOOLHUB

HANDSHAKE = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def official(environment, *arguments, mode="auto", **options):
    server = StdioServerParameters(command=TOOLHUB, args=["stdio", *map(str, arguments)], env=environment)
    return Client(server, mode=mode, **options)


def line(method, params=None, id=None):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}} | ({"id": id} if id else {})) + "\n"


def call(tool, id=1, /, **arguments):
    return line("tools/call", {"name": tool, "arguments": arguments}, id)


def text(response):
    return response["result"]["content"][0]["text"]


class LineHost(subprocess.Popen):
    def __init__(self, environment, *arguments):
        command = [TOOLHUB, "stdio", *map(str, arguments)]
        super().__init__(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def send(self, lines):
        self.stdin.write(lines)
        self.stdin.flush()

    def read(self):
        return json.loads(self.stdout.readline())

    def ask(self, request):
        """The next response, past any notifications."""
        self.send(request)
        return next(each for each in iter(self.read, None) if "id" in each)
