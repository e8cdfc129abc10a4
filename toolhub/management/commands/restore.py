"""`toolhub restore`."""

from pathlib import Path
from typing import Any

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError, CommandParser
from django.db import Error as DatabaseError

from toolhub.management.client import ClientCommand
from toolhub.services.errors import ServiceError
from toolhub.services.installation.backups import archive


class Command(ClientCommand):
    help = "Check a backup, and restore it into an empty home folder. On PostgreSQL, run pg_restore first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a .tar.gz that `toolhub backup` wrote")
        parser.add_argument("--check", action="store_true", help="only check the archive, and change nothing")

    def handle(self, *, file: Path, check: bool, **options: Any) -> None:
        try:
            manifest = archive.read(file)
            if check:
                self.stdout.write(f"{file} is whole.")
            else:
                self._restore(file, manifest)
        except (ServiceError, ImproperlyConfigured) as error:
            raise CommandError(str(error)) from None
        except OSError as error:
            raise CommandError(f"Cannot restore {file}: {error.strerror or error}.") from None
        except DatabaseError as error:
            reason = str(error).partition("\n")[0]
            raise CommandError(f"Cannot use the database: {reason}. Check TOOLHUB_DATABASE_URL.") from None

    def _restore(self, file: Path, manifest: archive.BackupIndex) -> None:
        # Setting Django up makes the home folder, so it waits until the archive has been checked.
        django.setup()
        from toolhub.runtime.database import close_database
        from toolhub.services.installation.backups.restoring import restore_backup

        try:
            restore_backup(file, manifest)
        finally:
            close_database()
        self.stdout.write(f"Restored {file} into {settings.TOOLHUB_HOME}.")
        if not manifest.has_secret_key and settings.TOOLHUB_SECRET_KEY_FILE:
            self.stdout.write("It holds no secret key. Set TOOLHUB_SECRET_KEY to the installation's before you start.")
