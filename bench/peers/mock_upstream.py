"""An MCP server of both eras that does next to nothing, so that a proxy is all that is timed. No port means stdio."""

import sys

import msgspec

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
MODERN = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
RESULTS = {
    "server/discover": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **MODERN},
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "mock", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "hello", "inputSchema": SCHEMA}], **MODERN},
}


def answer(data: bytes) -> bytes:
    message = msgspec.json.decode(data or "{}")
    if "id" not in message:
        return b""
    if message["method"] == "tools/call":
        text = f"Hello, {message['params']['arguments']['name']}!"
        body = {"result": {"content": [{"type": "text", "text": text}], "resultType": "complete"}}
    elif message["method"] in RESULTS:
        body = {"result": RESULTS[message["method"]]}
    else:
        body = {"error": {"code": -32601, "message": "Method not found"}}
    return msgspec.json.encode({"jsonrpc": "2.0", "id": message["id"], **body}) + b"\n"


async def app(scope, receive, send):
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    if parts[-1]["type"] == "http.disconnect":
        return
    body = answer(b"".join(part["body"] for part in parts))
    status = 405 if scope["method"] != "POST" else 200 if body else 202
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False, lifespan="off")
    else:
        for line in sys.stdin.buffer:
            sys.stdout.buffer.write(answer(line))
            sys.stdout.buffer.flush()
