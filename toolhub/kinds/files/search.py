"""Searches candidate files with the matcher, and formats the result."""

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from toolhub.contracts import CallContext, JsonObject, Root
from toolhub.formats.encodings import NotText
from toolhub.guards.sandbox.paths import locate, shown
from toolhub.kinds.files import candidates, documents
from toolhub.kinds.files.candidates import Candidate, Skipped
from toolhub.kinds.files.index.location import location_of
from toolhub.kinds.files.index.messages import IndexReply
from toolhub.kinds.files.index.narrowing import NarrowedWalk, ask_or_start_watcher, query_for
from toolhub.kinds.files.index.pieces import Piece
from toolhub.kinds.files.matching import SHOWN_AROUND_MATCH, Matcher
from toolhub.kinds.files.replies import BoundedReply
from toolhub.kinds.files.selection import Glob, ignored_note
from toolhub.kinds.files.text import Text, plain_text
from toolhub.wording import counted, some_of

#: After spending this long on documents, a search skips the rest of them.
DOCUMENT_SECONDS = 30
_QUICK_BYTES = 10_000_000
_PROGRESS_SECONDS = 0.25
_MAX_REASONS = 10
_CONTEXT_WIDTH = 2 * SHOWN_AROUND_MATCH
_PiecesOf = Callable[[str, os.stat_result], list[Piece] | None]


@dataclass(frozen=True, kw_only=True)
class Query:
    keyword: str
    case_sensitive: bool
    regex: bool
    glob: str
    context: int
    max_hits: int
    include_ignored: bool


def estimate(context: CallContext, root: Root, arguments: JsonObject) -> IndexReply:
    """Estimate whether a search will be quick, and whether the root's index should be built."""
    with locate(root, arguments.get("path", "")) as place:
        if not place.is_folder:
            return IndexReply(quick=not documents.is_document(place.name) and place.existing().st_size <= _QUICK_BYTES)
        glob, include_ignored = arguments.get("glob", ""), arguments.get("include_ignored", False)
        question = query_for(place, glob, include_ignored, arguments["keyword"], arguments.get("regex", False))
        return ask_or_start_watcher(location_of(context.principal.tenant_id, root), question._replace(estimate=True))


def search(context: CallContext, root: Root, path: str, query: Query) -> str:
    findings = Findings(context, root, query)
    with locate(root, path) as place:
        if not place.is_folder:
            findings.search([(place.path, place.open_file(), place.existing())])
            return findings.text()
        question = query_for(place, query.glob, query.include_ignored, query.keyword, query.regex)
        walk = NarrowedWalk(context, place, question)
        glob = Glob(query.glob, place.prefix) if query.glob else None
        findings.search(candidates.walked(walk, glob, findings.skipped), walk.pieces_of)
        findings.skip(walk.textless | dict.fromkeys(walk.skipped, "unreadable"))
        return findings.text(ignored_note(walk))


class Findings:
    """Collects the result of a query from the files that it is given."""

    def __init__(self, context: CallContext, root: Root, query: Query) -> None:
        self.skipped: Skipped = {}
        self._context = context
        self._query = query
        self._largest = root.max_file_bytes or float("inf")
        self._matcher = Matcher(query.keyword, case_sensitive=query.case_sensitive, regex=query.regex)
        self._reply = BoundedReply()
        self._hits = 0
        #: The file in which the reply became full.
        self._cut_in = ""
        self._guessed: list[str] = []
        self._document_seconds = 0.0

    def search(self, files: Iterable[Candidate], pieces_of: _PiecesOf = lambda path, status: None) -> None:
        report_at = 0.0
        for count, (path, fd, status) in enumerate(files, 1):
            if time.monotonic() > report_at:
                report_at = time.monotonic() + _PROGRESS_SECONDS
                self._context.checkpoint()
                self._context.host.progress(count, message=f"Searching file {count:,}")
            try:
                if status.st_size > self._largest:
                    raise NotText("", "over the size limit")
                if pieces := pieces_of(path, status):
                    self._search_pieces(path, fd, status, pieces)
                elif documents.is_document(path):
                    self._search_document(path, fd, status)
                elif (plain := plain_text(fd, status.st_size)) is None or self._matcher.occurs_in_ascii(plain):
                    self._search_whole(path, fd, status)
            except (NotText, OSError) as error:
                self.skipped[path] = error.reason if isinstance(error, NotText) else "unreadable"
            if self._cut_in:
                return

    def skip(self, reasons: Skipped) -> None:
        """Note skipped files. Those beyond the point that the search reached do not count."""
        reached = {path: why for path, why in reasons.items() if not self._cut_in or path < self._cut_in}
        self.skipped = reached | self.skipped

    def text(self, if_nothing: str = "") -> str:
        notes = _skipped_notes(self.skipped)
        if self._guessed:
            notes.append(
                f"The encoding of {counted(len(self._guessed), 'file')} cannot be told, so letters beyond ASCII "
                f"may be wrong or missed: {_named(self._guessed)}."
            )
        if self._cut_in:
            raising = "raise max_hits or " * (self._hits == self._query.max_hits)
            notes.append(f"Cut after {counted(self._hits, 'hit')}. For more, {raising}narrow path, glob or keyword.")
        elif not self._hits:
            self._reply.add("No matches.")
            notes.append(if_nothing)
        return self._reply.text(*notes)

    def _search_pieces(self, path: str, fd: int, status: os.stat_result, pieces: list[Piece]) -> None:
        hits: dict[int, str] = {}
        for offset, length, line in pieces:
            if found := self._matcher.hits_in(os.pread(fd, min(length, status.st_size), offset), line):
                hits.update(itertools.islice(found, self._query.max_hits + 1))
                if len(hits) + self._hits > self._query.max_hits:
                    break
            if offset:
                self._context.checkpoint()
        if hits:
            self._add(path, Text(fd, status, path, self._context.checkpoint), hits.items())

    def _search_document(self, path: str, fd: int, status: os.stat_result) -> None:
        if self._document_seconds > DOCUMENT_SECONDS:
            raise NotText("", "documents, for lack of time; search their folder alone")
        began = time.monotonic()
        try:
            self._search_whole(path, fd, status)
        finally:
            self._document_seconds += time.monotonic() - began

    def _search_whole(self, path: str, fd: int, status: os.stat_result) -> None:
        before, text = len(self._reply.lines), Text(fd, status, path, self._context.checkpoint)
        self._add(path, text, self._matcher.hits(text.blocks()))
        if text.left_out:
            self.skipped[path] = documents.PARTLY + text.left_out
        if text.encoding.guessed and not "".join([self._query.keyword, *self._reply.lines[before:]]).isascii():
            self._guessed.append(path)

    def _add(self, path: str, text: Text, found: Iterable[tuple[int, str]]) -> None:
        room, name = self._query.max_hits - self._hits, shown(path)
        hits = dict(itertools.islice(found, room + 1))
        if len(hits) > room:
            self._cut_in = path
            hits.popitem()
        lines = _around(text, hits, self._query.context) | hits if self._query.context else hits
        for number, line in lines.items():
            if self._query.context and self._reply.lines and number - 1 not in lines:
                self._reply.add("--")
            if not self._reply.add(f"{name}:{number}: {line}" if number in hits else f"{name}-{number}- {line}"):
                self._cut_in = path
                return
            self._hits += number in hits


def _skipped_notes(skipped: Skipped) -> list[str]:
    """Return a note for each reason. Documents lack different parts, so only the first few are spelled out."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    for path, why in sorted(skipped.items()):
        is_one_too_many = why.startswith(documents.PARTLY) and why not in by_reason and len(by_reason) >= _MAX_REASONS
        by_reason[f"{documents.PARTLY}parts that read_file names" if is_one_too_many else why].append(path)
    return [f"Skipped {_what(len(paths), why)}: {_named(paths)}." for why, paths in by_reason.items()]


def _what(count: int, why: str) -> str:
    if why.startswith(documents.PARTLY):
        return f"{why.removeprefix(documents.PARTLY)} in {counted(count, 'document')}"
    return f"{counted(count, 'file')} ({why})"


def _named(paths: list[str]) -> str:
    return some_of([shown(each) for each in paths])


def _around(text: Text, hits: Iterable[int], context: int) -> dict[int, str]:
    """Return the lines near hits, in order."""
    lines: dict[int, str] = {}
    reader, reached = enumerate(text.lines(1), 1), 0
    for hit in hits:
        # Reading on is cheaper than starting again, unless the next hit is far off.
        if hit - context > reached + 1000:
            reader = enumerate(text.lines(hit - context), hit - context)
        for reached, line in reader if reached < hit + context else ():  # noqa: B020
            if reached >= hit - context:
                lines[reached] = line[:_CONTEXT_WIDTH] + "…" * (len(line) > _CONTEXT_WIDTH)
            if reached == hit + context:
                break
    return lines
