"""The base class of all commands. Those that need no installation use it directly, without Django's set-up."""

import argparse
import io
import os
import sys

from django.core.management.base import BaseCommand, CommandError, CommandParser

from toolhub.terminal import ClientError
from toolhub.terminal.output import escape_controls


class ClientCommand(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }
    #: A command whose output is a file sets this, so that it does not depend on the terminal's encoding.
    encoding: str | None = None

    def parse(self, parser: CommandParser, arguments: list[str]) -> argparse.Namespace:
        return parser.parse_intermixed_args(arguments)

    def run_from_argv(self, argv: list[str]) -> None:
        """Replace Django's method, which ends by closing the databases.

        That loads the settings and makes a home folder.
        """
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=self.encoding, errors="backslashreplace")
        parser = self.create_parser(argv[0], argv[1])
        parser.called_from_command_line = True
        options = self.parse(parser, argv[2:])
        try:
            self.execute(**vars(options))
            sys.stdout.flush()
        except (ClientError, CommandError) as error:
            sys.exit(f"Error: {escape_controls(str(error))}")
        except KeyboardInterrupt:
            sys.exit(130)
        except BrokenPipeError:
            # The reader has closed the pipe, as `head` does. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            sys.exit(1)


def add_key_argument(parser: CommandParser) -> None:
    parser.add_argument(
        "--key",
        default="",
        help="the tenant's key. Prefer the variable TOOLHUB_KEY, which other users of the machine cannot see",
    )


def add_server_arguments(parser: CommandParser) -> None:
    server = parser.add_mutually_exclusive_group(required=True)
    server.add_argument("--url", help="an MCP endpoint, such as http://127.0.0.1:8000/t/demo/mcp")
    server.add_argument("--command", help="a stdio server to start, in quotes, such as 'toolhub stdio --root .'")
    add_key_argument(parser)
