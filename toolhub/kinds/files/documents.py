"""Reads PDF, DOCX and XLSX files as text, and makes large images smaller, in a process that can be stopped."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from toolhub.guards.sandbox.drafts import identity, is_settled
from toolhub.kinds.files.encoding import NotText

MAX_DOCUMENT_BYTES = 100_000_000
MAX_TEXT_BYTES = 10_000_000
MAX_MEMORY_BYTES = 1_000_000_000
MAX_SECONDS = 20
#: Among the reasons for which a search skips files, the one that holds for only the end of a file.
CUT = "cut"
_ENDINGS = (".pdf", ".docx", ".xlsx")
_EXTRACTOR = str(Path(__file__).with_name("extractor.py"))
_CACHE_BYTES = 20_000_000

_turns = threading.Semaphore(2)
_cache: dict[tuple[int, ...], bytes] = {}
_cache_lock = threading.Lock()


def is_document(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


def text_of(fd: int, status: os.stat_result, name: str) -> bytes:
    """The text as UTF-8. Past MAX_TEXT_BYTES comes only a line that says it was cut.

    The cache is reached only with the file open, so it shows no tenant another's.
    """
    if status.st_size > MAX_DOCUMENT_BYTES:
        raise NotText(f"A document is read up to {MAX_DOCUMENT_BYTES:,} bytes, and this one is larger.", "too large")
    key, settled = identity(status), is_settled(status)
    if (text := _cache.get(key)) is not None:
        return text
    text = _extract(fd, name.lower().rpartition(".")[2])
    if settled:
        with _cache_lock:
            _cache[key] = text
            while len(_cache) > 1000 or sum(map(len, _cache.values())) > _CACHE_BYTES:
                del _cache[next(iter(_cache))]
    return text


def smaller_image(fd: int) -> bytes:
    """As a JPEG."""
    return _extract(fd, "image")


def _extract(fd: int, kind: str) -> bytes:
    command = [sys.executable, "-I", _EXTRACTOR, kind, *map(str, (MAX_TEXT_BYTES, MAX_MEMORY_BYTES, MAX_SECONDS))]
    os.lseek(fd, 0, os.SEEK_SET)
    try:
        with _turns:
            done = subprocess.run(
                command, stdin=fd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={}, timeout=MAX_SECONDS
            )
    except subprocess.TimeoutExpired:
        raise NotText(f"Reading this {kind.upper()} file was stopped after {MAX_SECONDS} s.", "too slow") from None
    if done.returncode:
        raise NotText(
            f"This file cannot be read as {kind.upper()}: it is damaged, has a password, "
            f"or needs more than {MAX_MEMORY_BYTES // 1_000_000:,} MB of memory.",
            "unreadable",
        )
    if not done.stdout.strip():
        raise NotText(f"This {kind.upper()} file holds no text. It may be scanned images.", "no text")
    return done.stdout
