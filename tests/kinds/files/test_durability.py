"""What was reported done is on the disk. The tests watch the system calls that change and sync a folder."""

import os
import shutil
from pathlib import Path

import pytest
from django.conf import settings

from tests.support.files import make_files
from toolhub.guards.sandbox import drafts
from toolhub.kinds.files import arranging, editing
from toolhub.kinds.files.storing import Store
from toolhub.services.inputs.roots import NewRoot
from toolhub.services.tenants import root_files, roots

pytestmark = pytest.mark.once


class Disk:
    """Knows what a power cut would leave: each file and folder as it was at its last real `fsync` or `syncfs`."""

    def __init__(self, monkeypatch):
        self._tops = [settings.TOOLHUB_HOME / "roots", settings.TOOLHUB_HOME / "versions"]
        self._synced = self._now()
        #: For each sync, the paths whose changes it made safe.
        self.order = []
        fsync, sync_all = os.fsync, drafts.sync_all

        def watched_fsync(fd):
            fsync(fd)
            inode = os.fstat(fd).st_ino
            if now := self._now().get(inode):
                self._synced[inode] = now
                self.order.append(now[0])

        def watched_sync_all(fd):
            sync_all(fd)
            self._synced = self._now()

        monkeypatch.setattr(os, "fsync", watched_fsync)
        monkeypatch.setattr(drafts, "sync_all", watched_sync_all)

    def _now(self):
        paths = (each for top in self._tops if top.exists() for each in [top, *top.rglob("*")])
        return {each.lstat().st_ino: (each, _content(each)) for each in paths if _matters(each)}

    def at_risk(self):
        """The paths that a power cut would change."""
        now = self._now().items()
        return [path for inode, (path, content) in now if content and self._synced.get(inode, (0, 0))[1] != content]


def _matters(path):
    """A tally is measured again, and a link is stored with its folder."""
    return not path.name.endswith("tally") and not path.is_symlink()


def _content(path):
    if path.is_file():
        return path.read_bytes()
    return {each.name: each.lstat().st_ino for each in path.iterdir() if not each.name.endswith("tally")}


@pytest.fixture
def root(make_tenant):
    for name in ("roots", "versions"):
        shutil.rmtree(Path(settings.TOOLHUB_HOME, name), ignore_errors=True)
    root = make_tenant(roots={"own": {"writable": True}}).roots.get()
    make_files(root.folder, {"a/f": "one", "a/g": "two", "a/inner/h": "three", "b/f": "four", "b/twice": "five"})
    (root.folder / "a/link").symlink_to("f")
    os.link(root.folder / "b/twice", root.folder / "b/again")
    return root


def go_on():
    pass


CHANGES = {
    "rename": lambda store: arranging.move(go_on, store, "a/f", "a/new", False),
    "move": lambda store: arranging.move(go_on, store, "a/f", "b/new", False),
    "move a folder into new ones": lambda store: arranging.move(go_on, store, "a/inner", "x/y/z", False),
    "move over a file": lambda store: arranging.move(go_on, store, "a/f", "b/f", True),
    "make folders": lambda store: arranging.make_folder(store, "x/y/z"),
    "copy": lambda store: arranging.copy(go_on, store, "a/f", "x/f", False),
    "copy a folder": lambda store: arranging.copy(go_on, store, "a", "x/a", False),
    "delete": lambda store: arranging.delete(go_on, store, "a/f", False),
    "delete a file with two names": lambda store: arranging.delete(go_on, store, "b/twice", False),
    "delete a folder": lambda store: arranging.delete(go_on, store, "a", True),
    "overwrite": lambda store: editing.write(store, "a/f", "new"),
    "append": lambda store: editing.append(store, "a/f", "more"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_on_the_disk_with_its_version_before_it_is_reported(root, monkeypatch, change):
    disk = Disk(monkeypatch)
    CHANGES[change](Store(root.tenant_id, root.as_root()))
    assert disk.order or change == "copy a folder"
    assert disk.at_risk() == []


def test_a_move_secures_the_replaced_file_then_the_new_name_then_the_old(root, monkeypatch):
    store, disk = Store(root.tenant_id, root.as_root()), Disk(monkeypatch)
    arranging.move(go_on, store, "a/f", "b/f", True)
    assert disk.order[-3:] == [store.versions.folder, root.folder / "b", root.folder / "a"]


def test_what_an_admin_does_is_on_the_disk_before_it_is_reported(root, platform, monkeypatch):
    disk = Disk(monkeypatch)
    new = roots.create_root(platform, root.tenant, NewRoot(name="new"))
    assert disk.at_risk() == []
    root_files.upload(platform, new, "x/y", [b"text"], 4)
    assert disk.at_risk() == []
    root_files.delete(platform, root, "a")
    for version in root_files.versions(platform, root):
        root_files.restore(platform, root, version.id)
        assert disk.at_risk() == []
    assert (root.folder / "a/link").read_text() == "one"
    roots.delete_root(platform, root)
    assert disk.at_risk() == []
