"""The command `toolhub stdio`."""

import os
import sys
from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub.management.client import ClientCommand, add_key_argument


class Command(ClientCommand):
    help = "Serve MCP on standard input and output: local folders, or a bridge to a tenant."

    def add_arguments(self, parser: CommandParser) -> None:
        served = parser.add_mutually_exclusive_group()
        served.add_argument(
            "--root", action="append", metavar="DIR", help="a folder to serve; repeat it for more than one"
        )
        served.add_argument("--url", help="the tenant to bridge to, such as http://127.0.0.1:8000/t/demo/mcp")
        parser.add_argument("--writable", action="store_true", help="let tools change the folders' files")
        add_key_argument(parser)

    def handle(self, *, root: list[str] | None, url: str | None, key: str, writable: bool, **options: Any) -> None:
        folders = root or [os.environ.get("LOCAL_FILE_MCP_BASE_DIR", "")]
        if url:
            if writable:
                raise CommandError("--writable goes with --root. A tenant's admin decides which roots are writable.")
            from toolhub.terminal.bridge import bridge

            bridge(url, key)
        # An unset variable leaves an empty name, which must not come to mean the working folder.
        elif not all(folders):
            raise CommandError(
                "Say what to serve: --root DIR (or LOCAL_FILE_MCP_BASE_DIR) for a local folder, "
                "or --url URL, with the key in TOOLHUB_KEY, for a tenant."
            )
        elif sys.platform == "win32":
            raise CommandError("Serving folders needs Linux or macOS. On Windows, use WSL, Docker or --url.")
        else:
            from toolhub.transport.stdio.local import serve_folders

            serve_folders(folders, writable=writable)
