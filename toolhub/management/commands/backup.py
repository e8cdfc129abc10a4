"""The command `toolhub backup`."""

import signal
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from toolhub.management.base import ToolhubCommand, printable
from toolhub.services.installation.backups.creating import create_backup


class Command(ToolhubCommand):
    help = "Pack the home folder, with a consistent copy of an SQLite database. It is safe while serving."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="the .tar.gz to write, which `toolhub restore` reads")

    def run_from_argv(self, argv: list[str]) -> None:
        # A backup that is told to stop removes its draft first.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        super().run_from_argv(argv)

    def handle(self, *, file: Path, **options: Any) -> None:
        backup = create_backup(file)
        self.stdout.write(f"Wrote {file}.")
        if not backup.has_database:
            self.stdout.write("It does not hold the database. Back that up with pg_dump now, after the archive.")
        if not backup.has_secret_key:
            self.stdout.write("It does not hold TOOLHUB_SECRET_KEY. Keep that too.")
        for warning in backup.warnings:
            self.stderr.write(f"Warning: {printable(warning)}")
