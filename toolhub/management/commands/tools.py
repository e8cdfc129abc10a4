"""The command `toolhub tools`."""

import json
from typing import Any

from django.core.management.base import CommandParser

from toolhub.management.client import ClientCommand, add_server_arguments
from toolhub.terminal.output import show


class Command(ClientCommand):
    help = "List the tools of a tenant, or of any MCP server."

    def add_arguments(self, parser: CommandParser) -> None:
        add_server_arguments(parser)
        parser.add_argument("--json", action="store_true", help="print the whole declarations, as a JSON array")

    def handle(self, *, url: str | None, command: str | None, key: str, **options: Any) -> None:
        from toolhub.terminal.connection import connect
        from toolhub.terminal.describing import summary_of, wire_form

        with connect(url, command, key) as connection:
            tools = connection.tools()
        if options["json"]:
            show(json.dumps([wire_form(tool) for tool in tools], indent=2))
        else:
            show("\n".join(map(summary_of, tools)) or "The server offers no tools.")
