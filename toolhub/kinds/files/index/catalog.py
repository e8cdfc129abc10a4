"""Says which files an index covers, and proves that the index is whole."""

import hashlib
import os
import time
import zlib
from importlib import metadata
from pathlib import Path

import msgspec

from toolhub.kinds.files.documents import is_document
from toolhub.kinds.files.index.pieces import Piece

#: This stands in place of a reason to skip a file, and means that every search must read it.
READ = ""
#: These decide what the text of a file is, and how it is stored.
_LIBRARIES = ("tantivy", "stringzilla", "chardet", "pypdfium2", "firecrawl-anydoc", "mammoth", "xlrd")
#: Raise this when Toolhub itself reads a file differently, so that every index is made again.
_TEXT_VERSION = "2"
_NAME = "catalog"
_SUMMARY = "summary"


class Summary(msgspec.Struct):
    files: int
    text_bytes: int
    index_bytes: int
    built_at: float


class Catalog(msgspec.Struct):
    #: The number under which each stamp's text is indexed.
    numbers: dict[bytes, int] = {}
    #: For each file without indexed text, why a search skips it, or READ. For a partly indexed document,
    #: the reason begins with PARTLY.
    reasons: dict[int, str] = {}
    #: The pieces of each file that has several. None marks a file that must be read from its start.
    pieces: dict[int, list[Piece] | None] = {}
    #: Files whose encoding is a guess.
    guessed: set[int] = set()
    libraries: list[str] = []
    checksums: dict[str, int] = {}

    @classmethod
    def load(cls, folder: Path) -> "Catalog | None":
        """Load a catalog. Return None if the index is missing, damaged, or made by other versions of the libraries."""
        try:
            data = (folder / _NAME).read_bytes()
            if data[:32] != hashlib.sha256(data[32:]).digest():
                return None
            catalog = msgspec.msgpack.decode(data[32:], type=cls)
            return catalog if (catalog.libraries, catalog.checksums) == (_libraries(), _checksums(folder)) else None
        except (OSError, msgspec.DecodeError):
            return None

    def save(self, folder: Path, text_bytes: int) -> None:
        size = sum(each.stat().st_size for each in postings_files(folder)) + len(msgspec.msgpack.encode(self))
        summary = Summary(len(self.numbers), text_bytes, size, time.time())
        (folder / _SUMMARY).write_bytes(msgspec.json.encode(summary))
        self.libraries, self.checksums = _libraries(), _checksums(folder)
        data = msgspec.msgpack.encode(self)
        (folder / _NAME).write_bytes(hashlib.sha256(data).digest() + data)


def summary_of(folder: Path) -> Summary | None:
    try:
        return msgspec.json.decode((folder / _SUMMARY).read_bytes(), type=Summary)
    except (OSError, msgspec.DecodeError):
        return None


def discard(folder: Path) -> None:
    """Make an index count as missing."""
    (folder / _SUMMARY).unlink(missing_ok=True)


def exists(folder: Path) -> bool:
    return os.access(f"{folder}/{_SUMMARY}", os.F_OK)


def stamp(path: str, status: os.stat_result) -> bytes:
    """Return a file's stamp. No program can set the time of the last status change, so new content gets a new stamp.

    The path is left out, so that a folder can move. So is the device, whose number a restart may change.
    """
    read_as = path.rpartition(".")[2].lower() if is_document(path) else ""
    facts = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {read_as}"
    return hashlib.blake2b(facts.encode(), digest_size=12).digest()


def postings_files(folder: Path) -> list[Path]:
    return [each for each in folder.iterdir() if each.name not in (_NAME, _SUMMARY) and each.suffix != ".lock"]


def _libraries() -> list[str]:
    return [_TEXT_VERSION, *map(metadata.version, _LIBRARIES)]


def _checksums(folder: Path) -> dict[str, int]:
    checksums = {}
    for path in [*postings_files(folder), folder / _SUMMARY]:
        checksum = 0
        with path.open("rb") as file:
            while data := file.read(1 << 20):
                checksum = zlib.crc32(data, checksum)
        checksums[path.name] = checksum
    return checksums
