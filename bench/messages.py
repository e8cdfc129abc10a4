"""One e-mail, Lark message or Elasticsearch request at a time, to mocks, at a usual size and at ten times it."""

import argparse
import statistics
import time
from contextlib import ExitStack

from aiosmtpd.controller import Controller

from bench.servers import HIGH_LIMIT, Toolhub, free_port
from tests.support.clients import Endpoint
from tests.support.lark import Lark
from tests.support.web import WebService, reply

LINE = "Grüße, the report for this week.\n".ljust(49) + " "
ADA = "ada@example.com"
#: Each tool's arguments for a number of lines, and the usual number.
CALLS = {
    "send_email": (lambda lines: {"to": [ADA], "subject": "Report", "body": LINE * lines}, 400),
    "send_lark_text": (lambda lines: {"email": ADA, "text": LINE * lines}, 200),
    "elasticsearch_query": (lambda lines: {"path": f"/logs/_search?size={lines}"}, 1500),
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with ExitStack() as stack:
        mail = Controller(object(), "127.0.0.1", free_port(), server_hostname="mail.test")
        mail.start()
        stack.callback(mail.stop)
        cluster = stack.enter_context(WebService(lambda request: reply([LINE] * int(request.target.split("=")[1]))))
        smtp = {"host": "127.0.0.1", "port": mail.port, "security": "none", "sender": ADA, "allowed_recipients": [ADA]}
        sources = {
            "mail": {"kind": "email", "allow_private_network": True, **smtp},
            "lark": stack.enter_context(Lark()).settings,
            "logs": {"kind": "elasticsearch", "allow_private_network": True, "url": cluster.url},
        }
        tenant = {"tools": [f"{name}/*" for name in sources], "rate_limit": HIGH_LIMIT}
        toolhub = Toolhub({"sources": sources, "tenants": {"bench": tenant}})
        token = toolhub.run("key", "create", "bench")
        host = Endpoint(f"http://127.0.0.1:{stack.enter_context(toolhub.serving()).port}/t/bench/mcp", token)
        for tool, (arguments, usual) in CALLS.items():
            for lines in (usual, 10 * usual):
                times = []
                for _ in range(15):
                    began = time.monotonic()
                    host.call(tool, **arguments(lines))
                    times.append(time.monotonic() - began)
                print(f"{tool}, {lines * len(LINE) // 1000} KB: {statistics.median(times) * 1000:.1f} ms")


if __name__ == "__main__":
    main()
