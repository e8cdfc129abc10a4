"""The command `toolhub call`."""

import json
import sys
from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub.contracts.calls import NOTE
from toolhub.formats.encodings import NotText
from toolhub.formats.text import decode_text
from toolhub.management.client import ClientCommand, add_server_arguments
from toolhub.terminal.output import show


class Command(ClientCommand):
    help = "Call one tool of a tenant, or of any MCP server. It exits with 1 when the tool fails."

    def add_arguments(self, parser: CommandParser) -> None:
        add_server_arguments(parser)
        parser.add_argument("tool", help="its name, as `toolhub tools` lists it")
        parser.add_argument(
            "words", nargs="*", metavar="ARGUMENT", help="name=value, a JSON object, or - to read one from the input"
        )
        parser.add_argument("--json", action="store_true", help="print the whole result, as JSON")

    def handle(self, *, url: str | None, command: str | None, key: str, tool: str, **options: Any) -> None:
        from toolhub.terminal.arguments import from_words
        from toolhub.terminal.connection import connect
        from toolhub.terminal.describing import text_of, wire_form

        words = [_piped() if word == "-" else word for word in options["words"]]
        with connect(url, command, key) as connection:
            schema = next((each.input_schema for each in connection.tools() if each.name == tool), {})
            result = connection.start_call(tool, from_words(words, schema)).result()
        if options["json"]:
            show(json.dumps(wire_form(result), indent=2))
        else:
            # Notes go to standard error, so that the data can be piped on.
            notes = [block for block in result.content if block.type == "text" and NOTE in (block.meta or ())]
            result.content = [block for block in result.content if block not in notes]
            show(text_of(result), sys.stderr if result.is_error else sys.stdout)
            for note in notes:
                show(note.text, sys.stderr)
        if result.is_error:
            sys.exit(1)


def _piped() -> str:
    try:
        return decode_text(sys.stdin.buffer.read())
    except NotText as error:
        raise CommandError(f"Cannot read the input. {error}") from None
