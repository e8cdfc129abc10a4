"""Installs the built wheel as users do, in virtual environments that hold no test tools.

TOOLHUB_TEST_INSTALL chooses what the tests start. With `pinned`, the wheel gets the versions in requirements.txt.
With `latest`, it gets those that pip resolves. Without the variable, the tests start the checkout.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from filelock import FileLock

PROJECT = Path(__file__).parents[2]
INSTALL = os.environ.get("TOOLHUB_TEST_INSTALL", "")
_FOLDER = PROJECT / "build/installs" / INSTALL
_PLAIN = _FOLDER / "plain"
_WHEELS = _FOLDER / "wheel"
PYTHON = str(_PLAIN / "bin/python") if INSTALL else sys.executable


def install_wheel():
    """Builds the wheel and brings the environment without extras up to date. Every run starts with this."""
    if not INSTALL:
        return
    if INSTALL not in ("pinned", "latest"):
        sys.exit("TOOLHUB_TEST_INSTALL must be pinned or latest.")
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(_FOLDER / "wheel.lock"):
        # The build is quick and reproducible, so the wheel's own bytes tell whether anything in it has changed.
        shutil.rmtree(_WHEELS, ignore_errors=True)
        _run("hatchling", "build", "--target", "wheel", "--directory", _WHEELS)
        _refresh(_PLAIN, _create_plain)


def python_with(extra):
    """The interpreter of an environment that has this extra and no other. It is installed on first use."""
    if not INSTALL:
        return PYTHON

    def create(folder, wheel):
        # Linking the plain environment's files saves installing them again.
        shutil.copytree(_PLAIN, folder, symlinks=True, copy_function=os.link, ignore=shutil.ignore_patterns("*.stamp"))
        pins = ["--constraint", "requirements-dev.txt"] if INSTALL == "pinned" else []
        _pip(folder, "install", *pins, f"{wheel}[{extra}]")

    with FileLock(_FOLDER / f"{extra}.lock"):
        _refresh(_FOLDER / extra, create)
    return str(_FOLDER / extra / "bin/python")


def _create_plain(folder, wheel):
    print(f"Installing the wheel and its {INSTALL} dependencies into {folder.relative_to(PROJECT)}", flush=True)
    venv.create(folder, symlinks=True)
    if INSTALL == "pinned":
        # Nothing is resolved, so the check fails if requirements.txt lacks something.
        _pip(folder, "install", "--no-deps", "--requirement", "requirements.txt", wheel)
        _pip(folder, "check")
    else:
        _pip(folder, "install", "--no-compile", wheel)


def _refresh(folder, create):
    """Recreates an environment whose dependencies have changed, and reinstalls a wheel that has."""
    [wheel] = _WHEELS.glob("*.whl")
    recipe = [Path(__file__), PROJECT / "pyproject.toml", *sorted(PROJECT.glob("requirements*.txt"))]
    dependencies, code = folder / f"{_digest(recipe)}.stamp", folder / "wheel.stamp"
    if not dependencies.exists():
        shutil.rmtree(folder, ignore_errors=True)
        create(folder, wheel)
        dependencies.touch()
    if not code.exists() or code.read_text() != _digest([wheel]):
        code.unlink(missing_ok=True)
        _pip(folder, "install", "--no-deps", "--no-index", "--force-reinstall", wheel)
        code.write_text(_digest([wheel]))


def _digest(files):
    place = f"{PROJECT} {sys.version}".encode()
    return hashlib.sha256(place + b"".join(each.read_bytes() for each in files)).hexdigest()


def _pip(folder, *arguments):
    _run("pip", "--python", folder / "bin/python", "--disable-pip-version-check", *arguments)


def _run(module, *arguments):
    # pip would count the packages on PYTHONPATH as installed.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}"
