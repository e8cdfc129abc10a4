"""Times a manifest of 1,000 tenants and 2,000 tools, and the API's lists with a million calls in the log."""

import statistics
import time
from collections.abc import Callable

import httpx2

from bench.servers import Toolhub

TENANTS, SOURCES, TOOLS_EACH, CALLS = 1000, 100, 20, 1_000_000
LISTS = (
    "tenants/",
    "tenants/?search=999",
    "tools/",
    "tools/?search=s99_",
    "sources/",
    "tenants/t500/grants/",
    "changes/",
    "calls/",
    "calls/?cursor=1000",
    "calls/?tenant=t500",
    "calls/?outcome=failed",
    "calls/?tool=none/none",
)
FILL_LOG = f"""
from django.db import connection
connection.cursor().execute('''
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {CALLS})
    INSERT INTO toolhub_call (at, tenant_id, caller, tool, arguments, outcome, message, duration_ms, count)
    SELECT datetime('now'), i % {TENANTS} + 1, 'ci', 'basics/ping', '{{}}', 'ok', '', 1, 1 FROM n''')
"""


def manifest() -> dict:
    tools = {f"tool{n}": {"description": "Reads.", "method": "GET", "path": f"/{n}"} for n in range(TOOLS_EACH)}
    source = {"kind": "http", "base_url": "https://service.example", "tools": tools}
    return {
        "sources": {f"s{n}": source | {"prefix": f"s{n}"} for n in range(SOURCES)},
        "tenants": {
            f"t{n}": {"tools": ["basics/*", f"s{n % SOURCES}/*"], "roots": {"notes": {"writable": True}}}
            for n in range(TENANTS)
        },
    }


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def main() -> None:
    hub = Toolhub({})
    print(f"apply            {seconds(hub.apply, manifest()):.1f} s")
    print(f"apply, no change {seconds(hub.apply, manifest()):.1f} s")
    print(f"export           {seconds(hub.run, 'export'):.1f} s")
    hub.run("shell", "-v0", "-c", FILL_LOG)
    headers = {"Authorization": f"Bearer {hub.run('key', 'create', '--admin')}"}
    with hub.serving() as server, httpx2.Client(headers=headers, timeout=60) as client:
        for path in LISTS:
            url = f"http://127.0.0.1:{server.port}/api/v1/{path}"
            times = [seconds(lambda url: client.get(url).raise_for_status(), url) for _ in range(5)]
            print(f"{path:<24}{statistics.median(times) * 1000:6.1f} ms")


if __name__ == "__main__":
    main()
