"""Package caches stay out of a backup, but not the data that a program keeps in one."""

import json
import shutil
import tarfile
import zipfile

import pytest

from tests.support.clients import Endpoint
from tests.support.processes import program

pytestmark = pytest.mark.once

#: Each server has one tool, which adds a mark to a file beside its own code and returns that file.
NODE_SERVER = """#!/usr/bin/env node
const fs = require("fs"), marks = `${__dirname}/marks`;
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method} = JSON.parse(line);
  if (method == "tools/call") fs.appendFileSync(marks, "x");
  const content = method == "tools/call" && [{type: "text", text: `${fs.readFileSync(marks)}`}];
  const result = content ? {content} : ANSWERS[method];
  const answer = result ? {result} : {error: {code: -32601, message: "unknown"}};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...answer}));
});
"""
PYTHON_SERVER = """
import json, pathlib, sys
def main():
    marks = pathlib.Path(__file__).with_name("marks")
    for request in map(json.loads, sys.stdin):
        result = ANSWERS.get(request["method"])
        if request["method"] == "tools/call":
            marks.write_text((marks.read_text() if marks.exists() else "") + "x")
            result = {"content": [{"type": "text", "text": marks.read_text()}]}
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
ANSWERS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "m", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "mark", "inputSchema": {"type": "object"}}]},
}


def by_npx(folder):
    (package := folder / "package").mkdir()
    (package / "package.json").write_text('{"name": "marker", "version": "1.0.0", "bin": "main.js"}')
    (package / "main.js").write_text(NODE_SERVER.replace("ANSWERS", json.dumps(ANSWERS)))
    path = shutil.make_archive(str(folder / "marker"), "gztar", folder, "package")
    return {"command": program("npx", "apt install npm"), "args": ["-y", "--offline", f"--package={path}", "marker"]}


def by_uv(folder):
    with zipfile.ZipFile(path := folder / "marker-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("marker/__init__.py", PYTHON_SERVER.replace("ANSWERS", json.dumps(ANSWERS)))
        wheel.writestr("marker-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: marker\nVersion: 1\n")
        wheel.writestr("marker-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("marker-1.dist-info/entry_points.txt", "[console_scripts]\nmarker = marker:main\n")
        wheel.writestr("marker-1.dist-info/RECORD", "")
    return {
        "command": program("uv", "pip install uv"),
        "args": ["tool", "run", "--offline", f"--from={path}", "marker"],
    }


def names_in(backup):
    with tarfile.open(backup) as archive:
        return [each.name for each in archive if each.name.startswith("children/") and each.isreg()]


@pytest.mark.parametrize("installed", [by_npx, by_uv])
def test_an_installation_is_kept_only_while_it_holds_data(fresh, tmp_path, installed):
    (packages := tmp_path / "packages").mkdir()
    source = {"kind": "mcp", "mounts": [{"path": str(packages)}], **installed(packages)}
    manifest = {"sources": {"m": source}, "tenants": {"acme": {"tools": ["m/*"]}}}
    (tmp_path / "toolhub.json").write_text(json.dumps(manifest))
    fresh.run("apply", tmp_path / "toolhub.json")
    token = fresh.run("key", "create", "acme").stdout.strip()
    assert Endpoint(f"{fresh.serve().url}/t/acme/mcp", token).call("mark") == "x"

    fresh.run("backup", backup := tmp_path / "backup.tar.gz")
    assert not [name for name in names_in(backup) if "_cacache" in name or "/wheels-v" in name]
    fresh.run("restore", backup, TOOLHUB_HOME=str(tmp_path / "second"))
    server = fresh.serve(TOOLHUB_HOME=str(tmp_path / "second"))
    assert Endpoint(f"{server.url}/t/acme/mcp", token).call("mark") == "xx"

    next((tmp_path / "home/children").rglob("marks")).unlink()
    fresh.run("backup", backup)
    assert not [name for name in names_in(backup) if "marker" in name]
