"""An MCP server whose tool `flood` repeats a text as fast as it can, on stdio or, given a port, over HTTP.

On the port it is also a web service, with an OpenAPI document of 20,000 operations.
"""

import contextlib
import gzip
import json
import sys
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MESSAGES = 10_000
ZEROS = gzip.compress(bytes(7_900_000))
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("flood", "large")]


def answer(message: dict, write: Callable[[bytes], object], framed: Callable[[str], bytes]) -> None:
    params, reply = message.get("params", {}), {"result": {}}
    match message["method"], params.get("name"), params.get("arguments"):
        case "initialize", *_:
            info = {"name": "flooding", "version": "1"}
            reply["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        case "tools/list", *_:
            reply["result"] = {"tools": TOOLS}
        case "tools/call", "flood", {"text": text, **options}:
            line = framed(text.replace("TOKEN", json.dumps(params.get("_meta", {}).get("progressToken"))))
            block, ends = line * (2**16 // len(line) + 1), time.monotonic() + 1
            while options.get("stderr") and time.monotonic() < ends:
                sys.stderr.buffer.write(block)
            # Toolhub reads messages far more slowly than they are written, so their number ends the flood.
            write(b"" if options.get("stderr") else line * MESSAGES)
            reply["result"] = {"content": [{"type": "text", "text": "flooded"}]}
        case "tools/call", "large", {"item": item, "count": count}:
            value = item * count if isinstance(item, str) else [item] * count
            reply["result"] = {"content": [], "structuredContent": {"large": value}}
        case "server/discover", *_:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    write(framed(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply})))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/gzip":
            self._begin(404, "text/plain", encoding="gzip")
            self.wfile.write(ZEROS)
            return
        document = {"a": "x"}
        if self.path == "/items":
            document = {"items": [{"id": number} for number in range(500_000)]}
        if self.path == "/openapi.json":
            paths = {f"/{n}": {"get": {"operationId": f"get_report_{n}", "responses": {}}} for n in range(20_000)}
            document = {"openapi": "3.0.3", "info": {"title": "Many", "version": "1"}, "paths": paths}
        self._begin(200, "application/json")
        self.wfile.write(json.dumps(document).encode())

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])) or "{}")
        if not message.keys() >= {"id", "method"}:
            self._begin(202, "text/plain")
            return
        self._begin(200, "text/event-stream")
        with contextlib.suppress(ConnectionError):
            answer(message, self.wfile.write, lambda text: f"data: {text}\n\n".encode())

    def _begin(self, status: int, media_type: str, encoding: str = "") -> None:
        self.send_response(status)
        if encoding:
            self.send_header("Content-Encoding", encoding)
        self.send_header("Content-Type", media_type)
        self.end_headers()

    def log_message(self, *details: object) -> None:
        pass


if __name__ == "__main__":
    if sys.argv[1:]:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
    for line in sys.stdin:
        if (message := json.loads(line)).keys() >= {"id", "method"}:
            answer(message, sys.stdout.buffer.write, lambda text: f"{text}\n".encode())
            sys.stdout.flush()
