"""Finds badly sharded indexes, and sends the report as a Lark card. It makes the two calls that a model would."""

import argparse
import asyncio
import json
import os
import sys
from collections import defaultdict

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

GB = 2**30
SHARDS = "/_cat/shards?format=json&bytes=b&h=index,prirep,state,store"
#: Keeps the card well inside Lark's 30 KB.
MOST_LINES = 50


def faults(shards: list[dict]) -> list[str]:
    """What is wrong with the shards of one index."""
    sizes = [int(shard["store"] or 0) for shard in shards if shard["prirep"] == "p"]
    largest, found = max(sizes), []
    if largest > 50 * GB:
        found.append(f"a shard of {largest / GB:.0f} GB; split the index")
    if len(sizes) > 1 and largest < GB:
        found.append(f"{len(sizes)} primary shards, all under 1 GB; shrink the index")
    elif len(sizes) > 1 and largest > 2 * (sum(sizes) - largest) / (len(sizes) - 1):
        found.append("one shard is over twice the size of the others; check the routing")
    if unassigned := sum(shard["state"] == "UNASSIGNED" for shard in shards):
        found.append(f"{unassigned} unassigned; see _cluster/allocation/explain")
    return found


def card(shards: list[dict]) -> dict:
    by_index = defaultdict(list)
    for shard in shards:
        by_index[shard["index"]].append(shard)
    lines = [f"{index}: {'. '.join(found)}." for index in sorted(by_index) if (found := faults(by_index[index]))]
    title = f"{len(lines)} of {len(by_index)} indexes are badly sharded"
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"And {len(lines) - MOST_LINES} more."]
    # Plain text, so that the _ and * in a name are not taken for Markdown.
    elements = [{"tag": "div", "text": {"tag": "plain_text", "content": line}} for line in lines or ["All is well."]]
    header = {"title": {"tag": "plain_text", "content": title}, "template": "orange" if lines else "green"}
    return {"schema": "2.0", "header": header, "body": {"elements": elements}}


async def report(url: str, key: str, email: str) -> tuple[str, bool]:
    """The last answer, and whether it is an error."""
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        result = await client.call_tool("elasticsearch_query", {"path": SHARDS})
        if not result.is_error:
            shards = json.loads(result.content[0].text)
            result = await client.call_tool("send_lark_card", {"email": email, "card": card(shards)})
    return result.content[0].text, result.is_error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="The tenant's key is read from TOOLHUB_KEY.")
    parser.add_argument("url", help="the tenant's MCP URL")
    parser.add_argument("email", help="who gets the card")
    options = parser.parse_args()
    answer, failed = asyncio.run(report(options.url, os.environ["TOOLHUB_KEY"], options.email))
    print(answer)
    sys.exit(failed)
