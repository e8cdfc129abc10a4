"""A step from another package, installed by its entry point in a real server."""

import dataclasses
import os
import tomllib

import httpx2
import pytest

from tests.support.clients import Endpoint
from tests.support.processes import PROJECT, eventually
from toolhub.contracts import CallInfo, Step

pytestmark = pytest.mark.once
EXAMPLE = PROJECT / "examples/own_step"
REFUSED = "The arguments name an unannounced project. Leave the name out."
MANIFEST = """
tenants:
  acme:
    tools: [files/*, scripts/*, basics/*]
    roots: {docs: {path: docs, writable: true}}
    grants:
      files/search_in_files: {slow: true}
      files/make_folder: {approval: true}
"""
BROKEN = """
from toolhub.contracts import Step, ToolError

class Broken(Step):
    async def before_run(self, call):
        if call.tool == "basics/hello":
            raise KeyError("before")

    async def after_run(self, call, result):
        if call.tool == "basics/ping":
            return None
        raise ToolError("It is not for you.")
"""


@pytest.fixture
def serve_with(fresh, tmp_path):
    def serve(target):
        # This is what installing the package would leave behind.
        (installed := tmp_path / "step-1.0.dist-info").mkdir()
        (installed / "METADATA").write_text("Name: step\n")
        (installed / "entry_points.txt").write_text(f"[toolhub.steps]\nstep = {target}\n")
        fresh.environment["PYTHONPATH"] = f"{tmp_path}{os.pathsep}{EXAMPLE}"
        (tmp_path / "docs").mkdir()
        (tmp_path / "docs/plan.txt").write_text("Ship Project-Heron in May.\n")
        (tmp_path / "toolhub.yaml").write_text(MANIFEST)
        fresh.run("apply", tmp_path / "toolhub.yaml")
        url, admin_key = fresh.serve().url, fresh.run("key", "create", "--admin").stdout.strip()
        api = httpx2.Client(base_url=f"{url}/api/v1", timeout=60, headers={"Authorization": f"Bearer {admin_key}"})
        return Endpoint(f"{url}/t/acme/mcp", fresh.run("key", "create", "acme").stdout.strip()), api

    return serve


def outcomes(api):
    return [(each["tool"], each["outcome"]) for each in api.get("/calls/").json()["results"]]


def test_the_example_step_sees_a_call_however_it_arrives(serve_with, tmp_path):
    points = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]["toolhub.steps"]
    host, api = serve_with(points["code_names"])
    script = 'return (await call("read_file", path="plan.txt")).upper()'

    assert "Ship [project] in May." in host.call("read_file", path="plan.txt")
    assert "Ship [project] in May." in host.call("search_in_files", keyword="Ship")
    assert "SHIP [PROJECT] IN MAY." in host.call("run_script", code=script)
    uri = next(each["uri"] for each in host.result("resources/list")["resources"] if "plan" in each["uri"])
    assert "Ship [project] in May." in host.result("resources/read", {"uri": uri})["contents"][0]["text"]

    assert host.error("write_file", path="a.txt", content="project-heron") == REFUSED
    assert host.error("make_folder", path="project-heron") == REFUSED
    assert REFUSED in host.error("run_script", code='await call("write_file", path="a", content="project" + "-heron")')
    assert os.listdir(tmp_path / "docs") == ["plan.txt"]
    eventually(lambda: ("files/make_folder", "denied") in outcomes(api))


def test_a_step_that_fails_or_objects_lets_nothing_through(serve_with, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    host, api = serve_with("broken:Broken")

    assert "failed inside Toolhub" in host.error("hello", name="a")
    assert "withheld. The tool failed inside Toolhub" in host.error("ping")
    assert host.error("read_file", path="plan.txt") == "The call ran, but its result is withheld. It is not for you."
    expected = {("basics/hello", "failed"), ("basics/ping", "failed"), ("files/read_file", "error")}
    eventually(lambda: {each for each in outcomes(api) if each[0]} == expected)


def test_the_manual_shows_the_example_and_every_hook():
    page = (PROJECT / "docs/steps.md").read_text()
    assert (EXAMPLE / "toolhub_projects.py").read_text() in page
    names = [name for name in vars(Step) if name[0] != "_"] + [each.name for each in dataclasses.fields(CallInfo)]
    assert [name for name in names if f"`{name}`" not in page] == []
