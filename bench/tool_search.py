"""Recall and speed of `search_tools` through the endpoint, and the size of the tool list in each mode."""

import argparse
import csv
import json
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2

from bench.load import LEGACY, Target, request
from bench.servers import HIGH_LIMIT, Toolhub

MODELS = {"words": "off", "semantic": ""}


@contextmanager
def endpoint(toolhub: Toolhub, tenant: str) -> Iterator:
    token = toolhub.run("key", "create", tenant)
    with toolhub.serving() as server, httpx2.Client(timeout=120) as client:
        target = Target(server.port, f"/t/{tenant}/mcp", token)

        def ask(method: str, params: dict) -> dict:
            headers, body = request(target, method, params, LEGACY)
            return client.post(target.url, headers=headers, content=body).json()["result"]

        yield ask


def search(ask, query: str) -> list[dict]:
    return json.loads(ask("tools/call", {"name": "search_tools", "arguments": {"query": query}})["content"][0]["text"])


def milliseconds(work, *arguments) -> float:
    began = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - began) * 1000


def spread(times: list[float]) -> str:
    return f"median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms"


def recall(folder: Path) -> None:
    descriptions = json.loads((folder / "tools.json").read_text())
    with (folder / "queries.csv").open(newline="") as file:
        _, *queries = csv.reader(file)
    # Nothing is called, so the address is never used. A name in the data may hold characters that ours may not.
    tools = {name.replace("&", "_"): {"description": text, "path": "/"} for name, text in descriptions.items()}
    source = {"kind": "http", "base_url": "https://unused.invalid", "tools": tools}
    tenant = {"tools": ["data/*"], "tool_mode": "search", "rate_limit": HIGH_LIMIT}
    toolhub = Toolhub({"sources": {"data": source}, "tenants": {"bench": tenant}})
    for label, model in MODELS.items():
        toolhub.environment["TOOLHUB_EMBEDDING_MODEL"] = model
        with endpoint(toolhub, "bench") as ask:
            hits = [name.replace("&", "_") in [each["name"] for each in search(ask, query)] for query, name in queries]
        print(f"Recall@5, {label}: {statistics.mean(hits):.1%} of {len(hits):,} queries, {len(tools)} tools")


def speed(document: Path, copies: int, models: list[str]) -> None:
    source = {"kind": "openapi", "document": str(document.resolve()), "base_url": "https://unused.invalid"}
    sources = {f"k{number}": source | {"prefix": f"k{number}"} for number in range(copies)}
    tenants = {mode: {"tools": ["k0/*"], "tool_mode": mode} for mode in ("list", "search")}
    tenants["large"] = {"tools": [f"{name}/*" for name in sources], "tool_mode": "search"}
    toolhub = Toolhub({"sources": sources, "tenants": tenants})
    for mode in ("list", "search"):
        with endpoint(toolhub, mode) as ask:
            tools = ask("tools/list", {})["tools"]
        print(f"Tool list, {mode} mode: {len(tools):,} tools, {len(json.dumps(tools, separators=',:')):,} bytes")
    verbs, nouns = ["list", "delete", "watch", "create", "update"], ["pods", "secrets", "a cron job", "node status"]
    queries = [f"{verb} {noun} in the namespace" for verb in verbs for noun in nouns] * 5
    for label in models:
        toolhub.environment["TOOLHUB_EMBEDDING_MODEL"] = MODELS[label]
        with endpoint(toolhub, "large") as ask, ThreadPoolExecutor(1) as pool:
            milliseconds(ask, "ping", {})
            first, pings = pool.submit(milliseconds, search, ask, "pods"), []
            while not first.done():
                pings.append(milliseconds(ask, "ping", {}))
                time.sleep(0.01)
            # Only a ranking by meaning has an answer to a query that shares no word with any tool.
            while label == "semantic" and not search(ask, "xylophone"):
                time.sleep(1)
            assert all(len(search(ask, query)) == 5 for query in set(queries))
            times = [milliseconds(search, ask, query) for query in queries]
        print(f"Search in {copies} copies, {label}: {spread(times)}")
        print(f"  The first took {first.result() / 1000:.1f} s. Pings meanwhile: {spread(pings)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=Path, help="a folder with MetaTool's tools.json and queries.csv")
    parser.add_argument("--document", type=Path, help="a large OpenAPI document")
    parser.add_argument("--copies", type=int, default=5, help="how many copies of it are searched")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), help="for the times")
    options = parser.parse_args()
    if options.queries:
        recall(options.queries)
    if options.document:
        speed(options.document, options.copies, options.models)
