"""Starts the watcher and the builder. They are separate processes, so a server never loads their libraries or data."""

import dataclasses
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

from django.conf import settings

from toolhub.contracts import Root
from toolhub.kinds.files.index.location import Location, tenant_folder

#: One process starts no more than these. Further roots are scanned until a watcher has gone idle or given way.
MAX_WATCHERS = 8
_RESTART_SECONDS = 2

_watchers: dict[Path, tuple[subprocess.Popen[bytes], float]] = {}
_lock = threading.Lock()


def start(role: str, location: Location) -> subprocess.Popen[bytes]:
    """Start a watcher or a builder. Its standard input stays open for as long as this process lives."""
    database = settings.DATABASES["default"]
    setup = {
        "root": dataclasses.asdict(location.root),
        "folder": location.folder,
        "home": settings.TOOLHUB_HOME,
        # The sandbox needs the database's location in order to keep it out of reach.
        "database": {"ENGINE": database["ENGINE"], "NAME": database["NAME"]},
    }
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", __package__, role],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        bufsize=0,
        env={name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LANG", "LC_", "LD_"))}
        | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
    )
    assert child.stdin
    child.stdin.write(json.dumps(setup, default=str).encode() + b"\n")
    return child


def read_location() -> Location:
    """In the child, read the location that `start` sent."""
    setup = json.loads(sys.stdin.readline())
    settings.configure(TOOLHUB_HOME=Path(setup["home"]), DATABASES={"default": setup["database"]})
    root: dict[str, Any]
    root = {name: tuple(value) if isinstance(value, list) else value for name, value in setup["root"].items()}
    root["path"] = Path(setup["root"]["path"])
    return Location(Root(**root), Path(setup["folder"]))


def start_watcher(location: Location) -> None:
    """Start a root's watcher, unless some process already has."""
    with _lock:
        for folder, (child, started_at) in list(_watchers.items()):
            if child.poll() is not None and time.monotonic() - started_at > _RESTART_SECONDS:
                child.communicate()
                del _watchers[folder]
        if location.folder not in _watchers and not location.is_locked(location.watcher) and _make_room(location):
            _watchers[location.folder] = start("watch", location), time.monotonic()


def _make_room(location: Location) -> bool:
    """With every place taken, a tenant that has at least two watchers more than this one gives up its oldest."""
    if len(_watchers) < MAX_WATCHERS:
        return True
    counts = Counter(map(tenant_folder, _watchers))
    largest, count = counts.most_common(1)[0]
    if count < counts[tenant_folder(location.folder)] + 2:
        return False
    child, _ = _watchers.pop(next(folder for folder in _watchers if tenant_folder(folder) == largest))
    child.kill()
    child.communicate()
    return True
