"""A web service on loopback that records requests and answers as a test tells it to."""

import json
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    client_port: int

    @property
    def json(self):
        return json.loads(self.body)


def reply(body=b"", status=200, **headers):
    """The bytes of a reply. A body that is not bytes is sent as JSON; `_` in a header's name is `-`."""
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"content_type": "application/json", **headers}
    fields = {"content_length": len(body), **headers}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items() if value is not None)
    return f"HTTP/1.1 {status} Status\r\n{lines}\r\n".encode() + body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.requestline.split()[1], self.headers, body, self.client_address[1])
        self.server.requests.append(request)
        answer = self.server.answer(request)
        self.wfile.write(answer)
        self.close_connection = not answer or b"connection: close" in answer

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

    def log_message(self, *details):
        pass


class WebService(ThreadingHTTPServer):
    """`answer` takes a Request and gives the reply's bytes. No bytes drop the connection."""

    request_queue_size = 256

    def __init__(self, answer=lambda request: reply({"ok": True}), *, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        self.answer, self.requests = answer, []
        self.url = f"http{'s' if tls else ''}://{host}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    @property
    def last(self):
        return self.requests[-1]

    def server_bind(self):
        # The inherited method looks the host's name up.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()
