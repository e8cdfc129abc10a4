"""Reads documents as text, draws PDF pages and makes large images smaller, in a process that can be stopped."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from toolhub.formats.encodings import NotText
from toolhub.formats.extraction.omissions import REFUSED_STATUS
from toolhub.guards.fairness.threads import FairExecutor, current_tenant
from toolhub.guards.sandbox.drafts import identity, is_settled
from toolhub.kinds.files.text_cache import TextCache

MAX_DOCUMENT_BYTES = 100_000_000
MAX_TEXT_BYTES = 10_000_000
MAX_MEMORY_BYTES = 1_000_000_000
#: This counts processor time. A child has a low priority, so on a busy machine it may take longer by the clock.
MAX_SECONDS = 20
_CLOCK_FACTOR = 3
MAX_CHILDREN = 4
TENANT_CHILDREN = 2
#: When a search skips only parts of a document, its reason is this and then a phrase that names them.
PARTLY = "partly: "
_ENDINGS = (
    *(".pdf", ".doc", ".docx", ".docm", ".odt"),
    *(".xls", ".xlsx", ".xlsm", ".xlsb", ".ods"),
    *(".ppt", ".pptx", ".pptm", ".pps", ".ppsx", ".odp"),
)
_EXTRACTOR = str(Path(__file__).with_name("extractor.py"))
_CACHE_BYTES = 20_000_000
#: Children yield the processor to calls, and a tenant's backlog yields to another tenant's single document.
_NICENESS, _BACKLOG_NICENESS = 4, 12
_POLL_SECONDS = 0.02

#: While this is false, a read that needs a child process raises WouldWait.
may_wait: ContextVar[bool] = ContextVar("may_wait", default=True)
_children = FairExecutor("document", MAX_CHILDREN, TENANT_CHILDREN)
_cache = TextCache(_CACHE_BYTES)
_Checkpoint = Callable[[], None]


class WouldWait(Exception):
    """The read needs a child process, and this thread must not wait for one."""


class DocumentText(NamedTuple):
    #: Markdown in UTF-8.
    text: bytes
    #: A phrase that names what the text lacks, such as "pictures; hidden rows". It is empty if nothing is missing.
    left_out: str


def is_searched(reason: str | None) -> bool:
    """Tell whether a file with this reason to be skipped has text to search all the same."""
    return reason is None or reason.startswith(PARTLY)


def is_document(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def text_of(fd: int, status: os.stat_result, name: str, checkpoint: _Checkpoint) -> DocumentText:
    """Return a document's text, up to MAX_TEXT_BYTES."""
    _check_size(status)
    tenant, key, settled = current_tenant.get(), identity(status), is_settled(status)

    def extract_once(niceness: int) -> bytes:
        # Another call may have read the same document while this one waited for its turn.
        text = _cache.get(tenant, key) or _extract(fd, name.lower().rpartition(".")[2], checkpoint, niceness)
        if settled:
            _cache.put(tenant, key, text)
        return text

    text, _, left_out = (_cache.get(tenant, key) or _in_turn(extract_once, checkpoint)).partition(b"\0")
    return DocumentText(text, left_out.decode())


def page_image(fd: int, status: os.stat_result, page: int, checkpoint: _Checkpoint) -> tuple[bytes, str]:
    """Return a page of a PDF, counted from 1, as a JPEG, and a note of what the image may lack."""
    _check_size(status)
    output = _in_turn(functools.partial(_extract, fd, "pdf", checkpoint, page=page), checkpoint)
    note, _, image = output.partition(b"\0")
    return image, note.decode()


def smaller_image(fd: int, checkpoint: _Checkpoint) -> bytes:
    """Return a smaller copy of an image, as a JPEG."""
    return _in_turn(functools.partial(_extract, fd, "image", checkpoint), checkpoint)


def _check_size(status: os.stat_result) -> None:
    if status.st_size > MAX_DOCUMENT_BYTES:
        raise NotText(f"A document is read up to {MAX_DOCUMENT_BYTES:,} bytes, and this one is larger.", "too large")


def _in_turn(extract: Callable[[int], bytes], checkpoint: _Checkpoint) -> bytes:
    """Wait for one of the tenant's child processes. Once `extract` has begun, it watches for cancellation itself."""
    if not may_wait.get():
        raise WouldWait
    tenant = current_tenant.get()
    niceness = _BACKLOG_NICENESS if _children.works_for(tenant) else _NICENESS
    turn = _children.submit_for(tenant, functools.partial(extract, niceness))
    try:
        while not wait([turn], _POLL_SECONDS).done:
            checkpoint()
    finally:
        # The caller closes the file next, and another file could then take its descriptor's number.
        if not turn.cancel():
            wait([turn])
    return turn.result()


def _extract(fd: int, kind: str, checkpoint: _Checkpoint, niceness: int, page: int = 0) -> bytes:
    checkpoint()
    limits = MAX_TEXT_BYTES, MAX_MEMORY_BYTES, MAX_SECONDS
    command = [sys.executable, "-I", _EXTRACTOR, kind, str(page), *map(str, limits)]
    os.lseek(fd, 0, os.SEEK_SET)
    with subprocess.Popen(command, stdin=fd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}) as child:
        try:
            # The child cannot do this itself soon enough, since starting Python is much of a short read's work.
            os.setpriority(os.PRIO_PROCESS, child.pid, os.getpriority(os.PRIO_PROCESS, 0) + niceness)
            output = _output_of(child, checkpoint)
        finally:
            child.kill()
    if output is None or child.returncode == -signal.SIGXCPU:
        raise NotText(f"Reading this {kind.upper()} file was stopped after {MAX_SECONDS} s.", "too slow")
    if child.returncode == REFUSED_STATUS:
        raise NotText(output.decode(errors="replace"), "unreadable")
    if child.returncode:
        raise NotText(
            f"This file cannot be read as {kind.upper()}: it is damaged, "
            f"or needs more than {MAX_MEMORY_BYTES // 1_000_000:,} MB of memory.",
            "unreadable",
        )
    if not output.strip():
        raise NotText(f"This {kind.upper()} file holds no text.", "no text")
    return output


def _output_of(child: subprocess.Popen[bytes], checkpoint: _Checkpoint) -> bytes | None:
    """None when the child does not end in time."""
    deadline = time.monotonic() + MAX_SECONDS * _CLOCK_FACTOR
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=_POLL_SECONDS)[0]
        checkpoint()
    return None
