import json
import os
import shutil
import sys
import venv

import pytest

from tests.support.processes import program

pytestmark = [pytest.mark.anyio, pytest.mark.once]


async def output_of(launcher):
    child = await launcher.start()
    output = await child.stdout.read()
    failure = await child.failure()
    assert "status 0" in str(failure)
    return output.decode().strip()


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


async def test_a_tool_linked_from_its_own_environment_runs_and_sees_no_more_of_the_home(launcher, tmp_path):
    """The layout of `uv tool install` and pipx."""
    local = tmp_path / "user/.local"
    venv.create(tool := local / "share/uv/tools/demo", symlinks=True)
    script(next(tool.glob("lib/*/site-packages")) / "demo.py", "print('ran')")
    private = script(local / "share/keyring", "private")
    code = f"import demo\ntry: open('{private}')\nexcept PermissionError: print('refused')"
    (local / "bin").mkdir()
    (local / "bin/demo").symlink_to(script(tool / "bin/demo", f"#!{tool}/bin/python\n{code}"))
    assert await output_of(launcher(command=str(local / "bin/demo"))) == "ran\nrefused"


async def test_a_shim_reaches_the_version_that_it_stands_for(launcher, tmp_path, monkeypatch):
    """The layout of pyenv."""
    root = tmp_path / ".pyenv"
    script(root / "version", "3")
    script(root / "versions/3/bin/demo", "#!/bin/sh\necho ran")
    script(root / "libexec/pyenv", f'#!/bin/sh\nexec "{root}/versions/$(cat {root}/version)/bin/$1"')
    script(root / "shims/demo", f"#!/usr/bin/env bash\nexec {root}/libexec/pyenv demo")
    monkeypatch.setenv("PATH", f"{root}/shims:{os.environ['PATH']}")
    assert await output_of(launcher(command="demo")) == "ran"


async def test_a_package_runs_on_the_node_beside_it(launcher, tmp_path):
    """The layout of nvm."""
    prefix = tmp_path / ".nvm/versions/node/v22"
    script(prefix / "bin/node", '#!/bin/sh\ncat "$(dirname "$(realpath "$1")")/../data"')
    script(prefix / "lib/node_modules/demo/data", "ran")
    (prefix / "bin/demo").symlink_to(script(prefix / "lib/node_modules/demo/bin/cli.js", "#!/usr/bin/env node\n"))
    assert await output_of(launcher(command=str(prefix / "bin/demo"))) == "ran"


async def test_a_script_named_first_needs_no_mount(launcher, tmp_path):
    path = script(tmp_path / "server.py", "print('ran')")
    assert await output_of(launcher(command=sys.executable, args=["-u", str(path)])) == "ran"


async def test_the_filesystem_server_from_npm_reads_its_mount_and_no_more(launcher, tmp_path):
    command = program("mcp-server-filesystem", "npm install @modelcontextprotocol/server-filesystem")
    shown, other = script(tmp_path / "shown/a.txt", "hello"), script(tmp_path / "other/a.txt", "private")
    folders = [str(shown.parent), str(other.parent)]
    child = await launcher(command=command, args=folders, mounts=folders[:1], memory_mb=256).start()

    async def ask(method, **params):
        child.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n")
        line = await child.stdout.readline()
        assert line, await child.failure()
        return json.loads(line)["result"]

    async def call(name, **arguments):
        return (await ask("tools/call", name=name, arguments=arguments))["content"][0]["text"]

    try:
        await ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"})
        assert await call("read_text_file", path=str(shown)) == "hello"
        assert "EACCES" in await call("read_text_file", path=str(other))
        assert "EACCES" in await call("write_file", path=str(shown.parent / "b.txt"), content="x")
    finally:
        await child.stop()


async def test_npx_makes_what_it_installs_executable(launcher, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "package.json").write_text('{"name": "greeter", "version": "1.0.0", "bin": "main.js"}')
    (package / "main.js").write_text("#!/usr/bin/env node\nconsole.log('installed')")
    archive = shutil.make_archive(str(tmp_path / "greeter"), "gztar", tmp_path, "package")
    arguments = ["-y", "--offline", f"--package={archive}", "greeter"]
    child = await launcher(command=program("npx", "apt install npm"), args=arguments, mounts=[archive]).start()
    try:
        assert await child.stdout.readline() == b"installed\n", await child.failure()
    finally:
        await child.stop()
