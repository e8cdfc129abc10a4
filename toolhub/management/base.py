"""What all commands share."""

import io
import sys
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import Error as DatabaseError

from toolhub.clients.terminal import inert
from toolhub.contracts import ToolError
from toolhub.management.client import ClientCommand
from toolhub.services.errors import ServiceError
from toolhub.services.setup import prepare


class ToolhubCommand(BaseCommand):
    """Works on an empty home folder, and fails with a message and no traceback."""

    requires_system_checks: list[str] = []
    #: False for a command that must work even where the installation does not.
    uses_database = True
    #: For output that is a file, and so must not depend on the terminal. None keeps the terminal's.
    encoding: str | None = None
    suppressed_base_arguments = ClientCommand.suppressed_base_arguments

    def execute(self, *args: Any, **options: Any) -> str | None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=self.encoding, errors="backslashreplace")
        try:
            if self.uses_database:
                prepare()
            return super().execute(*args, **options)
        except (ServiceError, ToolError) as error:
            raise CommandError(str(error)) from None
        except DatabaseError as error:
            reason = str(error).partition("\n")[0]
            raise CommandError(f"Cannot use the database: {reason}. Check TOOLHUB_DATABASE_URL.") from None


def printable(text: str) -> str:
    """Someone's text on one line, so that it cannot pass for another line of the output."""
    return inert(text).replace("\n", "\\n")
