"""The command `toolhub import`."""

import json
import os
from pathlib import Path
from textwrap import indent
from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub.formats.encodings import NotText
from toolhub.formats.text import decode_text
from toolhub.management.base import ToolhubCommand
from toolhub.services.actors import Actor
from toolhub.services.sources.host_files.importing import Outcome, import_servers
from toolhub.services.sources.host_files.reading import MAX_CHARACTERS
from toolhub.services.sources.host_files.variables import ImportContext
from toolhub.terminal.output import escape_controls


class Command(ToolhubCommand):
    help = "Turn the MCP servers in a host's configuration file into sources."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="such as claude_desktop_config.json, .mcp.json or config.toml")
        parser.add_argument("--dry-run", action="store_true", help="print the sources; start and save nothing")
        parser.add_argument("--replace", action="store_true", help="replace sources of the same names")
        parser.add_argument(
            "--unconfined", action="append", default=[], metavar="NAME", help="run this server without confinement"
        )

    def handle(self, *, file: Path, dry_run: bool, replace: bool, unconfined: list[str], **options: Any) -> None:
        origin = ImportContext(variables=os.environ, file=Path(os.path.abspath(file)))
        outcomes = import_servers(
            Actor.at_terminal(), _text_of(file), origin, unconfined=unconfined, replace=replace, dry_run=dry_run
        )
        for outcome in outcomes:
            lines = [f"{outcome.name}: {_summary(outcome)}", *(indent(note, "  ") for note in outcome.notes)]
            self.stdout.write(escape_controls("\n".join(lines)))
        if dry_run:
            self.stdout.write("Dry run: nothing was changed.")
        elif imported := [outcome.name for outcome in outcomes if outcome.tools]:
            self.stdout.write(f"To offer a source to a tenant, grant its tools, such as {imported[0]}/*.")
        if failed := [outcome.name for outcome in outcomes if outcome.status == "failed"]:
            raise CommandError(f"Not imported: {', '.join(failed)}.")


def _text_of(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            # No character is longer than four bytes, so what is cut here is still refused as too long.
            data = stream.read(4 * MAX_CHARACTERS + 8)
        return decode_text(data)
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
    except NotText as error:
        raise CommandError(f"Cannot read {file}. {error}") from None


def _summary(outcome: Outcome) -> str:
    secrets = f" Secrets: {', '.join(outcome.secrets)}." if outcome.secrets else ""
    match outcome.status:
        case "failed":
            return f"failed. {indent(outcome.error, '  ').strip()}"
        case "exists":
            return "left as it is, since a source has this name. --replace replaces it."
        case "ready":
            return f"would be imported.{secrets}\n  {json.dumps(outcome.entry, ensure_ascii=False, sort_keys=True)}"
    return f"imported, {'disabled' if outcome.tools is None else f'with {outcome.tools} tools'}.{secrets}"
