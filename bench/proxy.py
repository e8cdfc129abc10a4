"""A hosted server's tool through Toolhub, with keys, confinement, limits and the log on, beside FastMCP's proxy.

The tool is not confirmed read-only, so each call is stored before it runs. A server on stdio shares the proxy's core.
"""

import argparse
import os
import subprocess
import sys
import time
import venv
from contextlib import ExitStack
from pathlib import Path

from bench.load import CLIENT_CORE, LEGACY, Target, load, summary
from bench.servers import HIGH_LIMIT, Server, Toolhub, serving

PEERS = Path(__file__).with_name("peers")
MOCK = [sys.executable, str(PEERS / "mock_upstream.py")]
CALL = ("hello", {"name": "Ada"}, "Hello, Ada!")
SOAK_CALLS = 10_000
#: Longer than Toolhub keeps a quiet connection to a server.
SETTLE_SECONDS = 9


def holdings(server: Server) -> str:
    time.sleep(SETTLE_SECONDS)
    process = Path(f"/proc/{server.process.pid}")
    family = [server.process.pid]
    for pid in family:
        family += [
            int(each) for path in Path(f"/proc/{pid}/task").glob("*/children") for each in path.read_text().split()
        ]
    megabytes = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return f"{len(family)} processes, {len(list((process / 'fd').iterdir()))} descriptors, {megabytes:.1f} MB"


def soak(server: Server, targets: list[Target]) -> None:
    """Each second of load ends by abandoning the calls in flight."""
    for label in ("warming up", "a further", "a further"):
        calls = 0
        while calls < SOAK_CALLS:
            calls += load(targets, *CALL, seconds=1).calls
        print(f"After {label} {calls:,} calls: {holdings(server)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--revision", default=LEGACY)
    parser.add_argument("--peers", type=Path, default=Path("build/proxy-peers"), help="made if it is missing")
    parser.add_argument("--soak", action="store_true", help="count processes, descriptors and memory instead")
    options = parser.parse_args()
    if not (options.soak or options.peers.exists()):
        venv.create(options.peers, with_pip=True)
        subprocess.run([options.peers / "bin/pip", "install", "-q", "fastmcp", "uvloop", "httptools"], check=True)

    with ExitStack() as stack:
        url = Target(stack.enter_context(serving([*MOCK, "{port}"], core=CLIENT_CORE)).port).url
        sources = {
            "http": {"kind": "mcp", "url": url, "allow_private_network": True, "headers": {"X-Api-Key": "k" * 32}},
            "stdio": {"kind": "mcp", "command": MOCK[0], "args": MOCK[1:]},
        }
        tenants = {name: {"tools": [f"{name}/*"], "rate_limit": HIGH_LIMIT} for name in sources}
        toolhub = Toolhub({"sources": sources, "tenants": tenants})
        tokens = {name: toolhub.run("key", "create", name) for name in sources}
        server = stack.enter_context(toolhub.serving())
        ours = {name: Target(server.port, f"/t/{name}/mcp", token) for name, token in tokens.items()}
        if options.soak:
            return soak(server, list(ours.values()))
        for name, upstream in (("http", [url]), ("stdio", MOCK)):
            command = [str(options.peers / "bin/python"), str(PEERS / "fastmcp_proxy.py"), "{port}", *upstream]
            with serving(
                command, os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_LOG_LEVEL": "ERROR"}
            ) as peer:
                runs = {ours[name]: [], Target(peer.port): []}
                # The first round warms up. The servers take turns, so that drift in the machine hits both.
                for seconds in [1] + [options.seconds] * options.rounds:
                    for target, each in runs.items():
                        each.append(load(target, *CALL, revision=options.revision, seconds=seconds))
            hub, other = (summary(each[1:]) for each in runs.values())
            print(
                f"{name}: Toolhub {hub.per_second:,.0f}/s (p99 {hub.p99_ms:.1f} ms), "
                f"FastMCP {other.per_second:,.0f}/s (p99 {other.p99_ms:.1f} ms): "
                f"{hub.per_second / other.per_second:.1f}x",
                flush=True,
            )
        print(f"Toolhub's peak resident size: {server.peak_megabytes():.0f} MB")
    return None


if __name__ == "__main__":
    main()
