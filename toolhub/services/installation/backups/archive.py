"""Writes and reads a backup: a plain `.tar.gz` of the home folder, whose last member is a checksum of the others."""

import contextlib
import gzip
import hashlib
import io
import json
import os
import stat
import tarfile
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from toolhub import __version__
from toolhub.services.errors import Invalid
from toolhub.wording import quoted

MANIFEST = "backup.json"
DEFAULT_DATABASE = "toolhub.sqlite3"
#: Every member carries this, which tells an archive that has lost its manifest from one of 0.2.0 or earlier.
_MARK = {"comment": "toolhub backup"}
_FORMAT = 1
_PIECE_BYTES = 1 << 20
_SQLITE_MAGIC = b"SQLite format 3\0"


@dataclass(frozen=True)
class BackupIndex:
    #: The member that is Toolhub's SQLite database. On PostgreSQL there is none.
    database: str | None
    has_secret_key: bool
    #: Archives of 0.2.0 and earlier have no checksum but gzip's.
    checksum: str = ""
    version: str = ""
    format: int = _FORMAT


class _Checksum:
    """A sum of one SHA-256 for each member, so that their order does not matter. It finds damage, not forgery."""

    def __init__(self) -> None:
        self._sum = 0

    def add(self, member: tarfile.TarInfo, content: "_Content") -> None:
        facts = (member.name, member.type.decode("latin-1"), member.linkname, member.mode, content.sha256.hexdigest())
        self._sum += int.from_bytes(hashlib.sha256(json.dumps(facts).encode()).digest())

    def __str__(self) -> str:
        return f"{self._sum % 2**256:064x}"


class _Content:
    """Hashes what is read through it."""

    def __init__(self, file: IO[bytes] | None) -> None:
        self._file = file or io.BytesIO()
        self.sha256 = hashlib.sha256()
        self.start = b""

    def read(self, size: int = -1) -> bytes:
        self.sha256.update(piece := self._file.read(size))
        self.start = self.start or piece[: len(_SQLITE_MAGIC)]
        return piece


class Writer:
    def __init__(self, tar: tarfile.TarFile) -> None:
        self._tar = tar
        self._checksum = _Checksum()
        self.longest_path = 0

    def add(
        self, path: str, status: os.stat_result, file: IO[bytes] | None = None, size: int = 0, to: str = ""
    ) -> None:
        """Add a file that is read from `file`, a link that leads `to` somewhere, or else a folder."""
        member = tarfile.TarInfo(path)
        member.type = tarfile.REGTYPE if file else tarfile.SYMTYPE if to else tarfile.DIRTYPE
        member.size, member.linkname, member.pax_headers = size, to, _MARK
        member.mode, member.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
        member.uid, member.gid = status.st_uid, status.st_gid
        self._tar.addfile(member, content := _Content(file))
        self._checksum.add(member, content)
        self.longest_path = max(self.longest_path, len(os.fsencode(path)))

    def finish(self, database: str | None, *, has_secret_key: bool) -> None:
        text = json.dumps(asdict(BackupIndex(database, has_secret_key, str(self._checksum), __version__))).encode()
        member = tarfile.TarInfo(MANIFEST)
        member.size, member.mode, member.mtime = len(text), 0o600, int(time.time())
        self._tar.addfile(member, io.BytesIO(text))


@contextlib.contextmanager
def writing(file: IO[bytes]) -> Iterator[Writer]:
    with gzip.GzipFile("", "wb", 1, file) as compressed, tarfile.open(fileobj=compressed, mode="w") as tar:
        yield Writer(tar)


#: This is given each member, whose name is safe, and the pieces of its content.
Receiver = Callable[[tarfile.TarInfo, Iterator[bytes]], None]


def read(path: Path, receive: Receiver = lambda member, pieces: None) -> BackupIndex:
    """Read a whole archive. Raises Invalid if it is damaged, incomplete or unsafe, which may show only at its end."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            manifest = _read_members(tar, receive)
            # tarfile takes a damaged header for the end, and gzip checks its own sum only at the very end.
            rest = stream.read(_PIECE_BYTES)
            if len(rest) < tarfile.BLOCKSIZE or any(rest) or stream.read(1):
                raise _damaged("it does not end as an archive does")
            return manifest
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, ValueError, OverflowError) as error:
        raise _damaged(str(error).rstrip(".")) from None


def _read_members(tar: tarfile.TarFile, receive: Receiver) -> BackupIndex:
    checksum, types, databases = _Checksum(), dict[str, bytes](), []
    manifest, marked = None, False
    for member in tar:
        member.name = member.name.removeprefix("./")
        if member.name == "." or member.isfifo():
            continue
        _require_safe(member, types)
        content = _Content(tar.extractfile(member) if member.isreg() else None)
        pieces = _pieces(content)
        if member.name == MANIFEST:
            manifest = _parse_manifest(next(pieces, b""))
            continue
        marked = marked or _MARK.items() <= member.pax_headers.items()
        receive(member, pieces)
        for _ in pieces:
            pass
        checksum.add(member, content)
        if content.start == _SQLITE_MAGIC and member.name.partition("/")[0] not in ("roots", "versions", "children"):
            databases.append(member.name)
    if marked and not manifest:
        raise _damaged(f"it lacks its last member, {MANIFEST}")
    if manifest and manifest.checksum != str(checksum):
        raise _damaged("a file in it was changed, added or removed")
    if types.get("home_id") != tarfile.REGTYPE:
        raise Invalid("This archive is not a backup made by `toolhub backup`: it has no home_id.")
    return manifest or BackupIndex(next(iter(databases), None), "secret_key" in types)


def _pieces(content: _Content) -> Iterator[bytes]:
    while piece := content.read(_PIECE_BYTES):
        yield piece


def _parse_manifest(text: bytes) -> BackupIndex:
    try:
        values = json.loads(text)
        if values["format"] > _FORMAT:
            raise Invalid(f"This backup was made by Toolhub {values['version']}. Restore it with that version.")
        return BackupIndex(**values)
    except (TypeError, KeyError):
        raise _damaged(f"its {MANIFEST} cannot be read") from None


def _require_safe(member: tarfile.TarInfo, types: dict[str, bytes]) -> None:
    """Refuse a member that would be written outside the home, through a link or over another. Then note its type."""
    parts, above = member.name.split("/"), os.path.dirname(member.name)
    while above.strip("/") and above not in types:
        types[above], above = tarfile.DIRTYPE, os.path.dirname(above)
    # Toolhub follows links on the way to its own folders, so one there could lead a tenant anywhere.
    is_own_folder = parts[0] in ("roots", "versions", "children") and len(parts) <= 3
    if (
        not {"", ".", ".."}.isdisjoint(parts)
        or types.get(above, tarfile.DIRTYPE) != tarfile.DIRTYPE
        or (member.name in types and not (member.isdir() and types[member.name] == tarfile.DIRTYPE))
        or member.isdev()
        or (member.issym() and is_own_folder)
        or (member.islnk() and types.get(member.linkname.removeprefix("./")) != tarfile.REGTYPE)
    ):
        raise Invalid(f"This archive is not safe to restore, because of its member {quoted(member.name, 200)}.")
    types[member.name] = member.type


def _damaged(reason: str) -> Invalid:
    return Invalid(f"This backup is damaged or incomplete: {reason}. Nothing was restored. Use another copy.")
