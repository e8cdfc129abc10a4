"""The base class of the commands that work on an installation."""

import argparse
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.db import Error as DatabaseError

from toolhub.contracts import ToolError
from toolhub.management.client import ClientCommand
from toolhub.runtime.database import close_database, describe_failure
from toolhub.services.errors import ServiceError
from toolhub.services.installation.backups.home_lock import using_home
from toolhub.services.installation.setup import prepare
from toolhub.terminal.output import escape_controls


class ToolhubCommand(ClientCommand):
    """A command that sets up an empty home folder by itself, and fails with a message instead of a traceback."""

    #: This is False for a command that must work even when the installation is broken.
    uses_database = True

    def parse(self, parser: CommandParser, arguments: list[str]) -> argparse.Namespace:
        """Parse plainly, since intermixed parsing does not support subcommands."""
        return parser.parse_args(arguments)

    def run_from_argv(self, argv: list[str]) -> None:
        try:
            super().run_from_argv(argv)
        finally:
            close_database()

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            with using_home():
                if self.uses_database:
                    prepare()
                return super().execute(*args, **options)
        except (ServiceError, ToolError) as error:
            raise CommandError(str(error)) from None
        except PermissionError as error:
            raise CommandError(f"This user may not use {error.filename}. Run Toolhub as its owner.") from None
        except DatabaseError as error:
            raise CommandError(f"Cannot use the database: {describe_failure(error)}") from None


def printable(text: str) -> str:
    """Escape someone's text onto one line, so that it cannot pass for another line of the output."""
    return escape_controls(text).replace("\n", "\\n")
