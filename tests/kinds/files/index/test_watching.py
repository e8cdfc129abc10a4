"""A watcher keeps working, and stays cheap, in the roots that people really have."""

import contextlib
import os
import select
import time

import pytest

from tests.support.files import make_files
from toolhub.contracts import ToolError
from toolhub.guards.sandbox.paths import locate
from toolhub.kinds.files.index import kernel
from toolhub.kinds.files.index.answering import BEHIND_BYTES, QueryResolver
from toolhub.kinds.files.index.building import build
from toolhub.kinds.files.index.catalog import Catalog
from toolhub.kinds.files.index.messages import IndexQuery
from toolhub.kinds.files.index.mirror import Mirror
from toolhub.kinds.files.index.postings import Reader

pytestmark = pytest.mark.once


class Watching:
    """A watcher's parts, in this process."""

    def __init__(self, place, location, events):
        self.place, self.events = place, events
        self.catalog, self.reader = Catalog.load(location.current), Reader(location.current)

    def start(self):
        self.mirror = Mirror(self.place, self.catalog, self.events)
        self.resolver = QueryResolver(self.mirror, self.catalog, self.reader)
        return self

    def ask(self, keyword, **options):
        return self.resolver.resolve(IndexQuery("", self.place.existing().st_ino, "", False, keyword, **options))


@pytest.fixture
def prepare(rooted):
    """Indexes the folder as it is."""
    with contextlib.ExitStack() as held:

        def prepare():
            build(location := rooted().location)
            events = held.enter_context(contextlib.closing(kernel.Events(0)))
            return Watching(held.enter_context(locate(location.root, "")), location, events)

        yield prepare


@contextlib.contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_folder_that_can_be_listed_but_not_entered_does_not_stop_the_watcher(prepare, folder):
    watching = prepare()
    (folder / "src").chmod(0o444)
    with unprivileged():
        runs = watching.start().ask("absent").runs
    (folder / "src").chmod(0o755)
    assert runs == [("src/", {"main.py": None})]


def test_a_file_that_no_build_could_read_asks_for_none(prepare, folder):
    watching = prepare()
    make_files(folder, {"private.pdf": "not for this user"})
    (folder / "private.pdf").chmod(0)
    with unprivileged():
        assert not watching.start().ask("absent", estimate=True).wants_build
        assert watching.ask("absent").runs == [("", {"private.pdf": None})]
    (folder / "private.pdf").chmod(0o644)
    assert watching.ask("absent", estimate=True).wants_build


def test_a_log_asks_for_a_build_only_once_it_is_no_longer_written(prepare, folder):
    watching = prepare().start()
    (folder / "a.txt").write_text("line\n" * BEHIND_BYTES)
    assert watching.ask("absent").runs == [("", {"a.txt": None})]
    assert not watching.ask("absent", estimate=True).wants_build
    os.utime(folder / "a.txt", (0, time.time() - 100))
    assert watching.ask("absent", estimate=True).wants_build


def test_further_writes_to_a_log_do_not_wake_the_watcher(prepare, folder):
    watching = prepare().start()
    with (folder / "a.txt").open("ab", buffering=0) as log:
        for _ in range(3):
            log.write(b"line\n")
            watching.events.read()
        log.write(b"last\n")
        assert select.select([queue.fd for queue in watching.events.queues], [], [], 0)[0] == []
        assert watching.ask("last").runs == [("", {"a.txt": None})]


def test_a_large_folder_is_taken_in_while_a_scan_reads_it(prepare, folder, monkeypatch):
    def watch_and_read(queue, parent, name, path):
        watched = watch(queue, parent, name, path)
        for _ in range(4):
            os.close(os.open(name, os.O_RDONLY, dir_fd=parent))
        return watched

    make_files(folder, {f"flat/{number}": "" for number in range(2100)})
    watching, watch = prepare(), kernel.Queue.watch_file
    monkeypatch.setattr(kernel.Queue, "watch_file", watch_and_read)
    assert watching.start().ask("absent").runs == []


def test_a_long_build_that_is_stopped_keeps_what_it_has_done(rooted, monkeypatch):
    def stop_in_the_second_round(done, total):
        if Catalog.load(location.current):
            raise TimeoutError

    location = rooted().location
    monkeypatch.setattr("toolhub.kinds.files.index.building.ROUND_SECONDS", 0)
    with pytest.raises(ToolError):
        build(location, stop_in_the_second_round)
    assert len(Catalog.load(location.current).numbers) == 1
    build(location)
    assert len(Catalog.load(location.current).numbers) == 2


def test_a_touched_folder_with_many_entries_is_not_taken_apart_one_by_one(prepare, folder, monkeypatch):
    watching = prepare().start()
    monkeypatch.setattr("toolhub.kinds.files.index.mirror.MAX_CHANGES", 1)
    os.utime(folder)
    with pytest.raises(kernel.EventsLost):
        watching.ask("absent")
    assert watching.mirror.paths == ["a.txt", "src/", "src/main.py"]
