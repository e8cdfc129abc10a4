"""What the benchmarks beside MCP Toolbox share: their options, the peers' programs, and the comparison."""

import argparse
import subprocess
import venv
from contextlib import AbstractContextManager
from pathlib import Path

from bench.load import LEGACY, Target, load, summary
from bench.servers import Server, serving


def read_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Also installs the peers, if they are missing."""
    parser.add_argument("--peers", type=Path, default=Path("build/http-peers"), help="made if it is missing")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--revision", default=LEGACY)
    parser.add_argument("--only", nargs="+", metavar="TOOL", help="time only these tools")
    options = parser.parse_args()
    if not options.peers.exists():
        venv.create(options.peers, with_pip=True)
        packages = ["toolbox-server", "fastmcp", "uvloop", "httptools"]
        subprocess.run([options.peers / "bin/pip", "install", "-q", *packages], check=True)
    return options


def serving_toolbox(peers: Path, config: Path, environment: dict | None = None) -> AbstractContextManager[Server]:
    # The package's launcher would leave the Go program running when it is stopped.
    binary = next(peers.glob("lib/*/site-packages/toolbox_server/bin/toolbox"))
    binary.chmod(0o755)
    command = [str(binary), "--config", str(config), "--port", "{port}", "--address", "127.0.0.1"]
    return serving([*command, "--disable-version-check", "--log-level", "ERROR"], environment)


def compare(options: argparse.Namespace, targets: dict[str, Target], tool: str, arguments: dict, expect: str) -> None:
    """Print each target's rate, and the first one's against it."""
    if options.only and tool not in options.only:
        return
    # The first round warms up. The servers take turns, so that drift in the machine hits all.
    rounds = [
        [load(each, tool, arguments, expect, revision=options.revision, seconds=seconds) for each in targets.values()]
        for seconds in [1] + [options.seconds] * options.rounds
    ]
    runs = [summary(each) for each in zip(*rounds[1:], strict=True)]
    for name, run in zip(targets, runs, strict=True):
        ratio = "" if run is runs[0] else f"; Toolhub is {runs[0].per_second / run.per_second:.1f}x"
        print(f"{tool}: {name} {run.per_second:,.0f}/s (p99 {run.p99_ms:.1f} ms){ratio}", flush=True)
