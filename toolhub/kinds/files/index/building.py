"""Brings a root's index up to date, reading only the files that it does not cover yet."""

import contextlib
import itertools
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from toolhub.formats.encodings import NotText
from toolhub.guards.sandbox.drafts import SETTLED_SECONDS, identity
from toolhub.guards.sandbox.paths import locate
from toolhub.guards.sandbox.walking import Walk
from toolhub.kinds.files import candidates
from toolhub.kinds.files.documents import PARTLY, is_searched
from toolhub.kinds.files.index import kernel
from toolhub.kinds.files.index.catalog import READ, Catalog, postings_files, stamp
from toolhub.kinds.files.index.location import Location, mounts_of
from toolhub.kinds.files.index.pieces import WHOLE, Cutter, Piece
from toolhub.kinds.files.index.postings import Writer
from toolhub.kinds.files.text import Text

MAX_FILE_BYTES = 250_000_000
#: A build saves its work after reading for this long. Otherwise one that outlasts a job's deadline would never end.
ROUND_SECONDS = 300
#: This covers several ticks of the clock by which the kernel stamps files.
_TICKS_SECONDS = 0.05
_PROGRESS_SECONDS = 0.2
#: These reasons are remembered. A document that failed for another reason may do better next time.
_LASTING_REASONS = ("binary", "no text", "too large")


def build(location: Location, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
    """Build the index, after any build that is under way. Searches see the old index until a round of this one ends."""
    location.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    location.remove_others()
    with location.locked("build", wait=True):
        while not _build_some(location, progress):
            pass


def _build_some(location: Location, progress: Callable[[int, int], None]) -> bool:
    """Run one round of the build, and tell whether it is finished."""
    draft, retired = location.folder / "draft", location.folder / "retired"
    try:
        _empty(draft)
        _empty(retired)
        if old := Catalog.load(location.current):
            # Tantivy never writes to a file twice, so the two indexes can share theirs.
            for each in postings_files(location.current):
                os.link(each, draft / each.name)
        this_round = _Build(location, draft, old or Catalog(), progress)
        if this_round.run() or not old:
            if location.current.exists():
                location.current.rename(retired)
            draft.rename(location.current)
            return not this_round.is_out_of_time
        return True
    finally:
        location.progress.unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(retired, ignore_errors=True)


class _Build:
    def __init__(self, location: Location, draft: Path, old: Catalog, progress: Callable[[int, int], None]) -> None:
        self._location = location
        self._draft = draft
        self._old = old
        self._progress = progress
        self._writer = Writer(draft)
        self._new = Catalog()
        self._numbers = itertools.count(max(old.numbers.values(), default=0) + 1)
        self._unwanted: list[int] = []
        self._began = 0.0
        self._reading_seconds = 0.0

    @property
    def is_out_of_time(self) -> bool:
        return self._reading_seconds > ROUND_SECONDS

    def run(self) -> bool:
        """Index what has changed, and tell whether anything differs from the old index."""
        # From here on, every write must give its file a stamp later than `_began`. A write to a
        # mapped page does so only if the page has been saved since the last one.
        time.sleep(_TICKS_SECONDS)
        self._began = time.time() - _TICKS_SECONDS / 2
        root, text_bytes, report_at = self._location.root, 0, 0.0
        for folder in [root.path, *(place for place, _, _ in mounts_of(root)[1:])]:
            kernel.sync_file_system(folder)
        with locate(root, "") as place:
            total = sum(name[-1] != "/" for run in Walk(place, gitignore=True).runs() for name in run.names)
            for done, (path, fd, status) in enumerate(candidates.walked(Walk(place, gitignore=True), None, {})):
                if time.monotonic() > report_at and not self.is_out_of_time:
                    report_at = time.monotonic() + _PROGRESS_SECONDS
                    self._report(done, max(done, total))
                text_bytes += status.st_size * self._cover(path, fd, status)
        if not self.is_out_of_time:
            self._report(total, total)
        self._writer.finish([*self._unwanted, *set(self._old.numbers.values()) - set(self._new.numbers.values())])
        self._new.save(self._draft, text_bytes)
        return self._new.numbers != self._old.numbers

    def _cover(self, path: str, fd: int, status: os.stat_result) -> bool:
        """Index one file if it needs that, and tell whether its text is in the index now."""
        if (key := stamp(path, status)) in self._new.numbers:
            return False
        if number := self._old.numbers.get(key):
            reason = self._old.reasons.get(number)
            self._describe(number, self._old.pieces.get(number, WHOLE), guessed=number in self._old.guessed)
        else:
            in_whole_seconds = status.st_ctime_ns % 1_000_000_000 == 0
            if self.is_out_of_time or status.st_ctime + SETTLED_SECONDS * in_whole_seconds >= self._began:
                return False
            began = time.monotonic()
            reason = self._read(number := next(self._numbers), path, fd, status)
            self._reading_seconds += time.monotonic() - began
            if identity(os.fstat(fd)) != identity(status):
                self._unwanted.append(number)
                return False
        self._new.numbers[key] = number
        if reason is not None:
            self._new.reasons[number] = reason
        return is_searched(reason)

    def _read(self, number: int, path: str, fd: int, status: os.stat_result) -> str | None:
        """Index a file's text.

        Return None if all of it was indexed, and otherwise what a search is to do with the file.
        """
        if status.st_size > min(MAX_FILE_BYTES, self._location.root.max_file_bytes or MAX_FILE_BYTES):
            return READ
        cutter = Cutter(fd, status.st_size)
        try:
            text = Text(fd, status, path, lambda: None)
            self._writer.add(number, cutter.stretches(block for _, block in text.blocks()))
        except (NotText, OSError) as error:
            self._unwanted.append(number)
            return error.reason if isinstance(error, NotText) and error.reason in _LASTING_REASONS else READ
        self._describe(number, cutter.pieces, guessed=text.encoding.guessed)
        return PARTLY + text.left_out if text.left_out else None

    def _describe(self, number: int, pieces: list[Piece] | None, *, guessed: bool) -> None:
        if guessed:
            self._new.guessed.add(number)
        if pieces is not WHOLE:
            self._new.pieces[number] = pieces

    def _report(self, done: int, total: int) -> None:
        draft = self._location.progress.with_suffix(".draft")
        # On a full disk, the error that counts is the index's own.
        with contextlib.suppress(OSError):
            draft.write_text(f"{done} {total}")
            draft.replace(self._location.progress)
        self._progress(done, total)


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
