"""`toolhub backup`."""

import os
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser
from django.db import connection

from toolhub.management.base import ToolhubCommand

_DATABASE = "toolhub.sqlite3"


class Command(ToolhubCommand):
    help = "Pack the home folder, with a consistent copy of an SQLite database. It is safe while serving."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="the .tar.gz to write; unpack it into an empty home to restore")

    def handle(self, *, file: Path, **options: Any) -> None:
        home: Path = settings.TOOLHUB_HOME
        if file.resolve().is_relative_to(home):
            raise CommandError("Write the backup outside the home folder.")
        if file.is_dir() or not file.parent.is_dir():
            raise CommandError(f"Name a file in a folder that exists, such as {Path.cwd() / 'toolhub.tar.gz'}.")
        try:
            # It holds the secret key. A draft keeps an earlier backup whole until this one is.
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                draft = Path(folder, "backup")
                draft.touch(0o600)
                _pack(home, draft)
                with draft.open("rb") as whole:
                    os.fsync(whole.fileno())
                os.replace(draft, file)
        except OSError as error:
            raise CommandError(f"Cannot write the backup: {error}") from None
        self.stdout.write(f"Wrote {file}.")
        if connection.vendor != "sqlite":
            self.stdout.write("It does not hold the database. Back that up with pg_dump.")
        if not (home / "secret_key").exists():
            self.stdout.write("It does not hold TOOLHUB_SECRET_KEY. Keep that too.")


def _pack(home: Path, draft: Path) -> None:
    live: list[Path] = []
    with tarfile.open(draft, "w:gz", compresslevel=1) as archive:
        if connection.vendor == "sqlite":
            database = Path(connection.settings_dict["NAME"]).resolve()
            live = [Path(f"{database}{suffix}") for suffix in ("", "-wal", "-shm")]
            name = database.relative_to(home) if database.is_relative_to(home) else Path(_DATABASE)
            connection.ensure_connection()
            with closing(sqlite3.connect(draft.with_name(_DATABASE))) as copy:
                connection.connection.backup(copy)
            draft.with_name(_DATABASE).chmod(0o600)
            archive.add(draft.with_name(_DATABASE), name)
        for folder, subfolders, files in os.walk(home, onerror=_raise_unless_gone):
            if folder == str(home):
                subfolders[:] = [name for name in subfolders if name != "cache"]
                files = [each for each in files if not each.startswith(_DATABASE)]
            for path in (Path(folder, each) for each in subfolders + files):
                # A running server may remove a file between the listing and the copy.
                with suppress(FileNotFoundError):
                    if path not in live:
                        archive.add(path, path.relative_to(home), recursive=False)


def _raise_unless_gone(error: OSError) -> None:
    """`os.walk` would leave out a folder that it cannot read, and the backup would seem whole."""
    if not isinstance(error, FileNotFoundError):
        raise error
