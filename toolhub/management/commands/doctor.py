"""The command `toolhub doctor`."""

from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub.management.base import ToolhubCommand
from toolhub.services.actors import Actor
from toolhub.services.installation.diagnosis import diagnose
from toolhub.services.installation.setup import adopt_home


class Command(ToolhubCommand):
    help = "Check the installation, and say how to fix what is wrong."
    # It prepares the installation itself, so that a failure to do so is one of its findings.
    uses_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--adopt-home",
            action="store_true",
            help="make this home folder the installation's, after the old one is lost",
        )

    def handle(self, **options: Any) -> None:
        if options["adopt_home"]:
            adopt_home(Actor.at_terminal())
        failures = 0
        for finding in diagnose():
            self.stdout.write(f"{finding.level:<5} {finding.subject}: {finding.text}")
            failures += finding.level == "FAIL"
        if failures:
            raise CommandError(f"{failures} of the checks failed.")
