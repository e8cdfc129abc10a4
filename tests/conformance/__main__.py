"""Runs the official conformance suite through a tenant's endpoint, with fixture.py hosted behind it."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

from tests.support.environments import install_wheel
from tests.support.processes import PROJECT, Installation

REVISIONS = ("2026-07-28", "2025-11-25")
SUITE = PROJECT / "build/node_modules/@modelcontextprotocol/conformance"
NODE = PROJECT / "build/node22/bin/node"
_OF_ONE_HOP = ("content-length", "transfer-encoding", "connection")


def manifest():
    support = str(PROJECT / "tests/support")
    sources = {
        f"s{revision}": {
            "kind": "mcp",
            "command": sys.executable,
            "args": [str(Path(__file__).with_name("fixture.py")), revision],
            "env": {"PYTHONPATH": support},
            "mounts": [support],
            "trusted": True,
        }
        for revision in REVISIONS
    }
    return {"sources": sources, "tenants": {name: {"tools": [f"{name}/*"]} for name in sources}}


async def start_shim(session, url, key):
    """The suite cannot send a key, so this adds one. It changes nothing else, not even the Host header."""

    async def forward(request):
        headers = [(name, value) for name, value in request.headers.items() if name.lower() not in _OF_ONE_HOP]
        headers.append(("Authorization", f"Bearer {key}"))
        async with session.request(request.method, url, headers=headers, data=await request.read()) as reply:
            kept = [(name, value) for name, value in reply.headers.items() if name.lower() not in _OF_ONE_HOP]
            response = web.StreamResponse(status=reply.status, headers=kept)
            await response.prepare(request)
            with contextlib.suppress(ConnectionResetError):
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        return response

    runner = web.ServerRunner(web.Server(forward, handler_cancellation=True), shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner


async def run_suite(url, key, revision, output):
    async with aiohttp.ClientSession(skip_auto_headers=("Accept", "Content-Type")) as session:
        shim = await start_shim(session, url, key)
        arguments = ["--url", f"http://127.0.0.1:{shim.addresses[0][1]}/mcp", "--requirements", revision, "-o", output]
        suite = await asyncio.create_subprocess_exec(
            NODE, SUITE / "dist/index.js", "server", *arguments, stdout=subprocess.DEVNULL
        )
        await suite.wait()
        await shim.cleanup()


def groups_of(revision):
    """The scenarios that must pass, under a title for each group."""
    required = yaml.safe_load((SUITE / f"requirements/{revision}.yaml").read_text())
    tasks = [each["scenario"] for each in required["not_scored"] if each["scenario"].startswith("tasks-")]
    return {title: names for title, names in ((revision, required["server"]), ("tasks", tasks)) if names}


def score(title, scenarios, output):
    """Prints each miss. Answers the line of counts, and whether all passed."""
    found = {
        re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", path.parent.name): path for path in output.glob("*/checks.json")
    }
    statuses, passed, skipped = Counter(), 0, 0
    for name in scenarios:
        checks = json.loads(found[name].read_text()) if name in found else []
        statuses.update(check["status"] for check in checks)
        misses = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
        passed += any(check["status"] == "SUCCESS" for check in checks) and not misses
        # The suite itself skips one scenario whole, whatever the server does.
        skipped += {check["status"] for check in checks} == {"SKIPPED"} and name == "tasks-status-notifications"
        if not checks:
            print(f"{title} {name}: no check ran")
        for check in checks:
            if check["status"] not in ("SUCCESS", "INFO"):
                print(f"{title} {name} {check['id']}: {check['status']} {check.get('errorMessage', '')}")
    total = statuses["SUCCESS"] + statuses["FAILURE"] + statuses["WARNING"]
    counts = f"{passed}/{len(scenarios) - skipped} scenarios, {statuses['SUCCESS']}/{total} checks"
    counts += f" ({skipped} more skipped by the suite)" if skipped else ""
    return f"{title}: {counts}", passed + skipped == len(scenarios)


def main():
    if not (SUITE.exists() and NODE.exists()):
        sys.exit("The suite or Node 22 is missing from build/. Run: make conformance")
    install_wheel()
    scores = []
    with tempfile.TemporaryDirectory(prefix="toolhub-conformance-") as folder:
        installation = Installation(TOOLHUB_HOME=os.path.join(folder, "home"))
        Path(folder, "manifest.json").write_text(json.dumps(manifest()))
        try:
            installation.run("apply", Path(folder, "manifest.json"))
            server = installation.serve()
            for revision in REVISIONS:
                key, output = installation.run("key", "create", f"s{revision}").stdout.strip(), Path(folder, revision)
                asyncio.run(run_suite(f"{server.url}/t/s{revision}/mcp", key, revision, output))
                scores += [score(title, names, output) for title, names in groups_of(revision).items()]
        finally:
            installation.stop()
    if "Traceback" in server.output:
        scores.insert(0, (server.output, False))
    print(*(line for line, _ in scores), sep="\n")
    sys.exit(not all(passed for _, passed in scores))


main()
