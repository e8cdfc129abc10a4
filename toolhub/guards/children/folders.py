"""What children keep under Toolhub's home: private folders, and their recent standard error."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from django.conf import settings

PRIVATE = ("home", "cache", "tmp")
_STDERR = "stderr"
_TRIAL = "trial-"


def _top() -> Path:
    return Path(settings.TOOLHUB_HOME).resolve() / "children"


def prepare(source_id: int | None, tenant_id: int | None, credential_id: int | None) -> Path:
    """Create the folder that holds a child's private folders. Without a source and a tenant, it is a temporary one."""
    _top().mkdir(mode=0o700, exist_ok=True)
    if source_id is None or tenant_id is None:
        folder = Path(tempfile.mkdtemp(prefix=_TRIAL, dir=_top()))
    elif credential_id:
        folder = _top() / "credentials" / str(credential_id) / str(tenant_id)
    else:
        folder = _top() / str(source_id) / str(tenant_id)
    for name in PRIVATE:
        (folder / name).mkdir(parents=True, exist_ok=True)
    return folder


def lasting() -> list[Path]:
    """Every folder that `prepare` has made, except those of trials. A backup holds these."""
    return sorted([*_top().glob("[0-9]*/[0-9]*"), *_top().glob("credentials/*/*")])


def is_trial(folder: Path) -> bool:
    return folder.name.startswith(_TRIAL)


def store_stderr(folder: Path, text: str) -> None:
    """Store the text atomically. If the disk is full, the text is lost and the server goes on."""
    with contextlib.suppress(OSError):
        draft = folder / f"{_STDERR}.{os.getpid()}"
        draft.write_text(text, "utf-8")
        draft.replace(folder / _STDERR)


def recent_stderr(source_id: int) -> dict[int, str]:
    """Return what the source's servers on this machine last wrote, without secrets, by tenant id."""
    texts = {}
    for path in _top().glob(f"{source_id}/*/{_STDERR}"):
        with contextlib.suppress(FileNotFoundError):
            texts[int(path.parent.name)] = path.read_text("utf-8")
    return texts


def remove_unused(source_ids: Collection[int], tenant_ids: Collection[int], credential_ids: Collection[int]) -> None:
    """Remove the folders of every source, tenant and credential but these."""
    for pattern, kept in (("[0-9]*", source_ids), ("[0-9]*/[0-9]*", tenant_ids), ("credentials/*", credential_ids)):
        for folder in list(_top().glob(pattern)):
            if int(folder.name) not in kept:
                shutil.rmtree(folder, ignore_errors=True)
