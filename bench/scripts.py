"""Scripts through the endpoint: one that only returns, and ones with 20 and 200 steps, beside a plain call."""

import argparse
import time

from bench.load import Target, load
from bench.servers import HIGH_LIMIT, Toolhub

STEPS = {
    "in turn": "found = [await call('basics/hello', name='Ada') for _ in range(steps)]",
    "side by side": "found = await asyncio.gather(*[call('basics/hello', name='Ada') for _ in range(steps)])",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=2)
    seconds = parser.parse_args().seconds
    schema = {"type": "object", "properties": {"steps": {"type": "integer"}}}
    common = {"description": "Greets.", "read_only": True, "input_schema": schema}
    answer = "return f\"{found.count('Hello, Ada!')} greetings\""
    tools = {
        name.replace(" ", "_"): common | {"code": f"import asyncio\n{code}\n{answer}"} for name, code in STEPS.items()
    }
    tenant = {"tools": ["basics/*", "scripted/*"], "rate_limit": HIGH_LIMIT}
    toolhub = Toolhub({"sources": {"scripted": {"kind": "script", "tools": tools}}, "tenants": {"bench": tenant}})
    token = toolhub.run("key", "create", "bench")
    with toolhub.serving() as server:
        target = Target(server.port, "/t/bench/mcp", token)
        calls = {"hello": ("hello", {"name": "Ada"}, "Hello, Ada!"), "No step": ("in_turn", {"steps": 0}, "0 greet")}
        for name in STEPS:
            for steps in (20, 200):
                calls[f"{steps} steps {name}"] = (name.replace(" ", "_"), {"steps": steps}, f"{steps} greetings")
        for label, call in calls.items():
            print(f"{label}: median {load(target, *call, seconds=seconds, connections=1).p50_ms:.2f} ms", flush=True)
            # The call that was abandoned at the end must not slow the next run.
            time.sleep(0.1)
        print(f"No step, 32 connections: {load(target, *calls['No step'], seconds=seconds).per_second:,.0f}/s")
        print(f"Toolhub's peak resident size: {server.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
