"""Whatever another program does to a root, the next search sees it."""

import mmap
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from tests.support.files import make_files
from tests.support.processes import eventually, program

pytestmark = pytest.mark.once

WORDS = ["alpha", "Bravo", "straße", "STRASSE", "内存管理", "café", "cafe\u0301", "ab", "delta_9(", "ſtop", "Kelvin"]
EXPRESSIONS = [r"al.ha", r"(bravo|delta_\d)\(?", r"^stra(ß|ss)e", r"内存+管理", r"k?elvin$", r"stop|café", r"\Aab|é\z"]
ENCODINGS = ["utf-8", "utf-8", "utf-8", "utf-16", "gb18030", "utf-8-sig"]


def watcher_of(root):
    with root.location.address() as address, socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        return struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


class Outsider:
    """Changes a folder in every way that it knows."""

    def __init__(self, folder, seed):
        self.folder, self.outside, self.random = folder, folder.parent / "app2", random.Random(seed)

    def text(self):
        lines = (" ".join(self.random.sample(WORDS, 2)) for _ in range(self.random.randint(1, 3)))
        # A wide gap puts the lines in different pieces.
        gap = self.random.choice(["\n", "\r\n", "\n" + "padding\n" * self.random.randint(2000, 5000)])
        return gap.join(lines).encode(self.random.choice(ENCODINGS))

    def pick(self, test):
        tops = [each for each in self.folder.iterdir() if each.name != "filler"]
        found = sorted([*tops, *(each for top in tops for each in top.rglob("*"))])
        self.random.shuffle(found)
        return next((each for each in found if test(each) and not each.is_symlink()), None)

    def new_path(self):
        parent = self.pick(Path.is_dir) if self.random.random() < 0.8 else None
        name = self.random.choice(["a", "a.b", "a0", "é", "z"])
        return (parent or self.folder) / f"{name}{self.random.randrange(99)}"

    def grow(self):
        if not os.path.lexists(new := self.new_path()):
            make_files(new, {"one.txt": self.text(), "deep/two.log": self.text(), "deep/three.py": self.text()})

    def change(self):
        file, folder, new = self.pick(Path.is_file), self.pick(Path.is_dir), self.new_path()
        if not file or not folder or os.path.lexists(new):
            return self.grow()
        away = self.outside / str(self.random.random())
        return self.random.choice(
            [
                self.grow,
                lambda: new.write_bytes(self.text()),
                lambda: file.write_bytes(self.text()),
                lambda: file.write_bytes(b"\0\1\2\xff\xfe" * 50),
                lambda: self.in_place(file),
                lambda: self.mapped(file),
                lambda: (os.link(file, away), away.write_bytes(self.text()), away.unlink()),
                lambda: os.link(file, new),
                lambda: (away.write_bytes(self.text()), away.replace(file)),
                lambda: file.rename(new),
                file.unlink,
                lambda: (file.unlink(), file.mkdir()),
                lambda: new.symlink_to(file),
                lambda: new.is_relative_to(folder) or folder.rename(new),
                lambda: (folder.rename(away), make_files(away, {away.name: self.text()}), away.rename(folder)),
                lambda: shutil.rmtree(folder) if self.random.random() < 0.3 else os.utime(folder),
                lambda: (folder / ".gitignore").write_text(self.random.choice(["*.log", "deep/", "*", "!*.log", ""])),
                lambda: make_files(self.folder, {".git/info/exclude": self.random.choice(["*.py", "", "z*/"])}),
                lambda: shutil.rmtree(self.folder / ".git", ignore_errors=True),
            ]
        )()

    def in_place(self, file):
        """The size and the time of change stay as they were."""
        before = file.stat()
        file.write_bytes(self.text().ljust(before.st_size)[: before.st_size])
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def mapped(self, file):
        if size := file.stat().st_size:
            with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as memory:
                memory[:] = self.text().ljust(size)[:size]

    def query(self):
        pick, regex = self.random.choice, self.random.random() < 0.3
        folder = self.pick(Path.is_dir) if self.random.random() < 0.2 else None
        return {
            "keyword": pick(EXPRESSIONS if regex else [*WORDS, "absent"]),
            "regex": regex,
            "case_sensitive": pick([True, False]),
            "path": str(folder.relative_to(self.folder)) if folder else "",
            "glob": pick(["", "", "", "*.txt", "!*.py", "deep/*"]),
            "include_ignored": self.random.random() < 0.15,
            "max_hits": pick([3, 1000]),
            "context": pick([0, 0, 1]),
        }


@pytest.mark.parametrize("seed", range(2))
def test_searches_between_outside_changes_answer_as_a_scan_does(indexed, folder, seed):
    outsider = Outsider(folder, seed)
    for _ in range(25):
        outsider.grow()
    root, narrowed = indexed(), 0
    for step in range(1, 61):
        for _ in range(outsider.random.randint(1, 2)):
            outsider.change()
        query = outsider.query()
        root.search(**query)
        root.search(outsider.random.choice(WORDS), max_hits=1000)
        root.same("list_files", path=query["path"], glob=query["glob"] or "*o*", sizes=True)
        narrowed += "filler/0.txt" not in (root.candidates("alpha") or ["filler/0.txt"])
        if step == 30:
            root.build()
    assert narrowed > 50


def test_writes_to_a_mapped_file_are_seen_while_it_stays_open(indexed, folder):
    make_files(folder, {"early.txt": "." * 20, "late.txt": "." * 20, "unmapped.txt": "." * 20})
    with (folder / "early.txt").open("r+b") as file:
        early = mmap.mmap(file.fileno(), 0)
    early[:5] = b"dirty"
    root = indexed()
    assert root.candidates("written") == []
    with early, (folder / "late.txt").open("r+b") as file, (folder / "unmapped.txt").open("r+b") as other:
        (folder / "late.txt").read_bytes()
        with mmap.mmap(other.fileno(), 0) as memory:
            memory[:7] = b"written"
        with mmap.mmap(file.fileno(), 0) as late:
            for word in (b"written", b"changed"):
                early[:7] = late[:7] = word
                assert root.search(word.decode()).count("\n") == 1 + (word == b"written")


def test_changes_made_while_nothing_watched_are_seen(indexed, folder):
    root = indexed()
    os.kill(watcher_of(root), signal.SIGKILL)
    before = (folder / "a.txt").stat()
    (folder / "a.txt").write_text("thread (2)\n")
    os.utime(folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "src").rename(folder / "moved")
    assert root.search("thread") == "a.txt:1: thread (2)"
    root.wait()
    assert root.search("thread") == "a.txt:1: thread (2)"
    assert root.search("needle") == "moved/main.py:2: print('Needle')"
    assert root.candidates("absent") == ["a.txt"]


def test_a_change_whose_event_was_lost_in_an_overflow_is_seen(indexed, folder):
    root = indexed()
    os.kill(watcher := watcher_of(root), signal.SIGSTOP)
    try:
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2):
            os.close(os.open(folder / "filler/1.txt", os.O_RDONLY))
        (folder / "a.txt").write_text("overflowed\n")
    finally:
        os.kill(watcher, signal.SIGCONT)
    assert root.search("overflowed") == "a.txt:1: overflowed"
    assert eventually(lambda: root.candidates("overflowed")) == ["a.txt"]


def test_a_checkout_and_a_replaced_root_are_seen(indexed, folder):
    def git(*arguments):
        command = [program("git", "apt install git"), "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    for arguments in (["init", "-b", "one"], ["add", "."], ["commit", "-m", "1"], ["checkout", "-b", "two"]):
        git(*arguments)
    make_files(folder, {"a.txt": "second\n", "new/b.txt": "second\n"})
    git("add", ".")
    git("commit", "-m", "2")
    root = indexed()
    git("checkout", "one")
    assert root.search("second") == "No matches."
    assert "a.txt:1" in root.search("needle")
    folder.rename(folder.with_name("old"))
    make_files(folder, {"a.txt": "third\n"})
    assert root.search("third") == "a.txt:1: third"
