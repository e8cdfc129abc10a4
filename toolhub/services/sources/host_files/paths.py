"""Fits the paths in an imported command to this machine, and proposes them as mounts."""

import os
import re
import shutil
from pathlib import Path, PureWindowsPath

from toolhub.guards.children.policy import CONTAINER_COMMANDS
from toolhub.guards.secrets import references
from toolhub.services.sources.host_files.entries import ImportedEntry
from toolhub.wording import quoted

_OPTION = re.compile(r"(--?[\w.-]+=)?(.*)", re.DOTALL)
_SURELY_A_PATH = re.compile(r"/|~(/|$)|\.\.?(/|$)|[A-Za-z]:[\\/]")
_SYSTEM_FOLDERS = ("/dev", "/etc", "/home", "/proc", "/run", "/sys", "/tmp", "/var")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts")
_PROJECT_FILES = ("package.json", "pyproject.toml", "requirements.txt")


def propose(entry: ImportedEntry, workspace: Path | None) -> None:
    """Add mounts for the entry's paths. Relative ones start at its `cwd`, or else at the workspace, as in a host."""
    data = entry.data
    start = workspace
    if "cwd" in data:
        start = _located(given := data.pop("cwd"), workspace) or Path(given)
        if start.is_absolute() and _is_too_wide(start):
            entry.notes.append(f"Its cwd, {start}, holds too much to be opened unasked. It starts in its private home.")
        else:
            data["cwd"] = str(start)
            entry.notes.append(f"It may read its cwd, {start}.")
    data["command"] = references.escape(_command(data["command"], start, entry.notes))
    if Path(data["command"]).name in CONTAINER_COMMANDS:
        return
    mounts: dict[Path, None] = {}

    def fit(text: str, variable: str = "") -> str:
        option, given = re.findall(_OPTION, text)[0]
        sure = bool(_SURELY_A_PATH.match(given))
        if "${" in given or not (sure or (not variable and ("/" in given or "." in given))):
            return text
        path = _located(given, start)
        if path and os.path.exists(path):
            mounts[_project_of(path)] = None
            return f"{option}{references.escape(str(path))}" if sure or "cwd" not in data else text
        if sure:
            # A variable's value may be a secret that only looks like a path.
            named = f"The path in {quoted(variable)}" if variable else given
            entry.notes.append(f"{named} is not on Toolhub's machine, so it was not mounted.")
        return text

    if "args" in data:
        data["args"] = [fit(each) for each in data["args"]]
    for name, text in data.get("env", {}).items():
        if name not in ("PATH", "HOME"):
            data["env"][name] = fit(text, name)
    for path in [each for each in mounts if _is_too_wide(each)]:
        del mounts[path]
        entry.notes.append(f"{path} holds too much to be mounted unasked. Mount the folders that the server needs.")
    if mounts:
        data["mounts"] = [{"path": str(path)} for path in mounts]
        entry.notes += [
            f"{path} is mounted read-only. Mark it writable if the server must change it." for path in mounts
        ]


def _is_too_wide(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    return str(real) in _SYSTEM_FOLDERS or Path(os.path.expanduser("~")).resolve().is_relative_to(real)


def _located(given: str, start: Path | None) -> Path | None:
    path = Path(start or "", os.path.expanduser(given))
    return Path(os.path.normpath(path)) if path.is_absolute() else None


def _command(given: str, start: Path | None, notes: list[str]) -> str:
    """Replace a full path from someone's laptop with the same program on this machine."""
    if "/" in given and (path := _located(given, start)) and os.path.exists(path):
        return str(path)
    name = re.sub(r"(?i)\.(exe|cmd|bat)$", "", PureWindowsPath(given).name)
    if name == given or " " in name or not shutil.which(name):
        return given
    notes.append(f"{given} is not on Toolhub's machine, so its own {name} is used.")
    return name


def _project_of(path: Path) -> Path:
    """Return the project folder around a script, since the script needs its modules."""
    for folder in path.parents[:3] if path.suffix in _SCRIPTS else ():
        if folder != Path(os.path.expanduser("~")) and any(os.path.exists(folder / each) for each in _PROJECT_FILES):
            return folder
    return path
