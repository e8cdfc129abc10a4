"""Whether calls stay quick among many tenants, keys, tools, log rows and idle streams, and with large results."""

import argparse
import json
import resource
import socket
import statistics
import time
from contextlib import ExitStack

import httpx2

from bench.hello import CALL
from bench.load import LEGACY, MODERN, Target, load, request, summary
from bench.servers import HIGH_LIMIT, Toolhub

KEYS = """
import json
from toolhub.services import actors, changes, keys
with changes.changing(actors.SYSTEM):
    print(json.dumps({t.slug: keys.create_key(actors.SYSTEM, t, {}).token for t in Tenant.objects.all()}))
"""
SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "description": "Which one."}}, "required": ["id"]}


def installation(tenants: int, tools: int) -> tuple[Toolhub, dict[str, str]]:
    # These tools are only listed, so the address is never used.
    many = {
        f"get_{n}": {"description": f"Looks up a record of kind {n}.", "path": "/{id}", "input_schema": SCHEMA}
        for n in range(tools)
    }
    entries = {f"t{number}": {"tools": ["basics/*", "files/*"], "rate_limit": HIGH_LIMIT} for number in range(tenants)}
    source = {"kind": "http", "base_url": "https://unused.invalid", "tools": many}
    toolhub = Toolhub({"sources": {"many": source}, "tenants": entries | {"wide": {"tools": ["many/*"]}}})
    return toolhub, json.loads(toolhub.run("shell", "-v0", "-c", KEYS))


def median_ms(client: httpx2.Client, target: Target, method: str, params: dict, expect: bytes) -> float:
    headers, body = request(target, method, params, LEGACY)
    times = []
    for _ in range(30):
        began = time.perf_counter()
        reply = client.post(target.url, headers=headers, content=body)
        times.append((time.perf_counter() - began) * 1000)
        if expect not in reply.content:
            raise RuntimeError(f"Wrong reply: {reply.text[:200]}")
    return statistics.median(times)


def open_stream(target: Target) -> socket.socket:
    headers, body = request(target, "subscriptions/listen", {"notifications": {"toolsListChanged": True}}, MODERN)
    lines = [f"POST {target.path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(body)}"]
    stream = socket.create_connection(("127.0.0.1", target.port), timeout=30)
    stream.sendall("\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", body]).encode())
    if b" 200 " not in stream.recv(4096):
        raise RuntimeError("A stream was refused")
    return stream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--tools", type=int, default=1000)
    parser.add_argument("--streams", type=int, default=2000)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    (small, small_keys), (large, large_keys) = installation(1, 1), installation(options.tenants, options.tools)
    with small.serving() as one, large.serving() as many, httpx2.Client(timeout=60) as client, ExitStack() as streams:
        alone = Target(one.port, "/t/t0/mcp", small_keys["t0"])
        targets = {slug: Target(many.port, f"/t/{slug}/mcp", token) for slug, token in large_keys.items()}
        wide, spread = targets.pop("wide"), list(targets.values())
        began = time.perf_counter()
        for target in spread:
            headers, body = request(target, "tools/call", {"name": CALL[0], "arguments": CALL[1]}, LEGACY)
            client.post(target.url, headers=headers, content=body).raise_for_status()
        print(f"A tenant's first call: {(time.perf_counter() - began) / len(spread) * 1000:.1f} ms")

        def compare(cases: dict) -> None:
            runs = {name: [] for name in ("one tenant", *cases)}
            for _ in range(3):
                for name, target in ({"one tenant": alone} | cases).items():
                    runs[name].append(load(target, *CALL, seconds=2))
            base = summary(runs["one tenant"]).per_second
            for name, run in ((name, summary(each)) for name, each in runs.items()):
                print(f"hello, {name}: {run.per_second:,.0f}/s ({run.per_second / base:.0%}), p99 {run.p99_ms:.1f} ms")

        compare({f"one of {len(spread):,}": spread[0], f"spread over {len(spread):,}": spread})
        print(f"Peak resident with all those tenants: {many.peak_megabytes():.0f} MB")
        print(f"A list of {options.tools:,} tools: {median_ms(client, wide, 'tools/list', {}, b'get_0'):.1f} ms")
        for size in (100_000, 1_000_000):
            params = {"name": "hello", "arguments": {"name": "x" * size}}
            print(
                f"{size:,} bytes in and out: {median_ms(client, spread[0], 'tools/call', params, b'Hello, x'):.1f} ms"
            )
        for number in range(options.streams):
            streams.enter_context(open_stream(spread[number % len(spread)]))
        compare({f"beside {options.streams:,} idle streams": spread[0]})


if __name__ == "__main__":
    main()
