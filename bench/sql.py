"""SQLite tools through Toolhub, with keys, limits and the log on, beside MCP Toolbox.

It needs wrk, and a virtual environment that holds toolbox-server.
"""

import argparse
import json
import sqlite3
import subprocess
import tempfile
import venv
from contextlib import ExitStack, closing
from pathlib import Path

from bench.load import LEGACY, Target, load, summary
from bench.servers import HIGH_LIMIT, Toolhub, serving

#: For each tool: its statement, the value of :n, and text that a right answer holds.
TOOLS = {
    "one_row": ("SELECT * FROM orders WHERE id = :n", 4242, "Customer 242"),
    "hundred_rows": ("SELECT * FROM orders WHERE id >= :n ORDER BY id LIMIT 100", 4242, "Customer 341"),
    "table_scan": ("SELECT count(*) AS orders FROM orders WHERE total > :n", 2654, "47345"),
}


def make_database(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer TEXT, total INTEGER, weight REAL)")
        rows = ((n, f"Customer {n % 1000}", n, n / 8) for n in range(50_000))
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", rows)


def manifest(database: Path) -> dict:
    schema = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
    tools = {name: {"description": name, "statement": each[0], "input_schema": schema} for name, each in TOOLS.items()}
    return {
        "sources": {"shop": {"kind": "sql", "path": str(database), "tools": tools}},
        "tenants": {"bench": {"tools": ["shop/*"], "rate_limit": HIGH_LIMIT}},
    }


def toolbox_config(database: Path) -> dict:
    common = {
        "kind": "sqlite-sql",
        "source": "shop",
        "parameters": [{"name": "n", "type": "integer", "description": "n"}],
    }
    tools = {
        name: common | {"description": name, "statement": each[0].replace(":n", "?")} for name, each in TOOLS.items()
    }
    return {"sources": {"shop": {"kind": "sqlite", "database": str(database)}}, "tools": tools}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path("build/sql-peers"), help="made if it is missing")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--revision", default=LEGACY)
    options = parser.parse_args()
    if not options.peers.exists():
        venv.create(options.peers, with_pip=True)
        subprocess.run([options.peers / "bin/pip", "install", "-q", "toolbox-server"], check=True)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        make_database(database := folder / "shop.sqlite3")
        (folder / "tools.yaml").write_text(json.dumps(toolbox_config(database), indent=1))
        # The package's launcher would leave this running when it is stopped.
        binary = next(options.peers.glob("lib/*/site-packages/toolbox_server/bin/toolbox"))
        binary.chmod(0o755)
        toolbox = [str(binary), "--config", str(folder / "tools.yaml"), "--port", "{port}"]
        toolbox += ["--address", "127.0.0.1", "--disable-version-check", "--log-level", "ERROR"]
        toolhub = Toolhub(manifest(database))
        token = toolhub.run("key", "create", "bench")
        server = stack.enter_context(toolhub.serving())
        targets = [Target(server.port, "/t/bench/mcp", token), Target(stack.enter_context(serving(toolbox)).port)]
        for tool, (_, value, expected) in TOOLS.items():
            # The first round warms up. The servers take turns, so that drift in the machine hits both.
            rounds = [
                [
                    load(each, tool, {"n": value}, expected, revision=options.revision, seconds=seconds)
                    for each in targets
                ]
                for seconds in [1] + [options.seconds] * options.rounds
            ]
            ours, theirs = (summary(runs) for runs in zip(*rounds[1:], strict=True))
            print(
                f"{tool}: Toolhub {ours.per_second:,.0f}/s (p99 {ours.p99_ms:.1f} ms), "
                f"Toolbox {theirs.per_second:,.0f}/s (p99 {theirs.p99_ms:.1f} ms): "
                f"{ours.per_second / theirs.per_second:.1f}x",
                flush=True,
            )
        print(f"Toolhub's peak resident size: {server.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
