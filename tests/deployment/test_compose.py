"""Runs the commands that docker-compose.yml names, against real servers, with no Docker engine.

Only paths, host names and ports are replaced. PostgreSQL's image is stood in for by a server with the same role.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import psycopg
import pytest

from tests.support.clients import Endpoint
from tests.support.processes import PROJECT, TOOLHUB, Process, eventually, program
from tests.support.servers import Postgres, free_port

pytestmark = pytest.mark.once
MANIFEST = {
    "sources": {"probe": {"kind": "probe", "tools": {"job": {"slow": True}}}},
    "tenants": {"acme": {"tools": ["probe/*"]}},
}


@pytest.fixture
def services():
    compose = program("docker-compose", "install Docker Compose 2, for example from conda-forge")
    config = subprocess.run([compose, "config", "--format", "json"], cwd=PROJECT, capture_output=True, check=True)
    return json.loads(config.stdout)["services"]


def test_the_services_start_become_healthy_and_run_a_job(services, tmp_path):
    (passwords := tmp_path / "passwords").mkdir()
    started = []
    with Postgres() as postgres:
        ports = {"5432": str(postgres.port), "6379": str(free_port()), "8000": str(free_port())}
        places = {"/passwords": str(passwords), "/var/lib/toolhub": str(tmp_path / "home"), "$$": "$"}
        places |= {"0.0.0.0": "127.0.0.1", "@postgres:": "@127.0.0.1:", "@redis:": "@127.0.0.1:", **ports}

        def here(text):
            return re.sub("|".join(map(re.escape, places)), lambda match: places[match[0]], text)

        def environment(name):
            inherited = {key: value for key, value in os.environ.items() if not key.startswith("TOOLHUB_")}
            path = f"{Path(TOOLHUB).parent}:{Path(postgres.program('pg_isready')).parent}:{os.environ['PATH']}"
            return (
                inherited
                | {"PATH": path, "PYTHONPATH": str(PROJECT / "tests/plugin")}
                | {k: here(v) for k, v in services[name].get("environment", {}).items()}
            )

        def run(name, command):
            return subprocess.run(list(map(here, command)), env=environment(name), capture_output=True).returncode

        def healthy(name):
            form, *command = services[name]["healthcheck"]["test"]
            return run(name, ["sh", "-c", *command] if form == "CMD-SHELL" else command) == 0

        assert run("passwords", services["passwords"]["command"]) == 0
        password = (passwords / "postgres").read_text().strip()
        assert run("passwords", services["passwords"]["command"]) == 0
        assert password in (passwords / "database_url").read_text()
        with psycopg.connect(postgres.url(), autocommit=True) as database:
            database.execute(f"CREATE ROLE toolhub LOGIN PASSWORD '{password}'")
            database.execute("CREATE DATABASE toolhub OWNER toolhub")
        assert healthy("postgres")
        try:
            for name in ("redis", "web", "worker"):
                assert not healthy(name)
                loopback = ["--bind", "127.0.0.1"] if name == "redis" else []
                started.append(Process([*map(here, services[name]["command"]), *loopback], environment(name)))
                eventually(lambda name=name: healthy(name), seconds=60)
            assert b"NOAUTH" in subprocess.run(["redis-cli", "-p", ports["6379"], "ping"], capture_output=True).stdout
            (manifest := tmp_path / "toolhub.json").write_text(json.dumps(MANIFEST))
            subprocess.run([TOOLHUB, "apply", manifest], env=environment("web"), check=True)
            token = subprocess.check_output([TOOLHUB, "key", "create", "acme"], env=environment("web"), text=True)
            host = Endpoint(f"http://127.0.0.1:{ports['8000']}/t/acme/mcp", token.strip())
            assert host.call("job") == '{"source": "probe", "arguments": {}}'
        finally:
            for process in reversed(started):
                process.stop()
