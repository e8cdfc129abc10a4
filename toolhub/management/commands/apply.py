"""`toolhub apply`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from toolhub.management.base import ToolhubCommand
from toolhub.manifest.apply import apply_manifest
from toolhub.models import Door
from toolhub.services.actors import Actor


class Command(ToolhubCommand):
    help = "Make the installation match a manifest."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a manifest in YAML or JSON")
        parser.add_argument("--dry-run", action="store_true", help="print the changes, and make none")

    def handle(self, *, file: Path, dry_run: bool, **options: Any) -> None:
        changes = apply_manifest(Actor.at_terminal(Door.MANIFEST), file, dry_run=dry_run)
        for change in changes:
            self.stdout.write(str(change))
        self.stdout.write("Dry run: nothing was changed." if dry_run else "Applied." if changes else "No changes.")
