"""The command `toolhub chat`."""

import importlib.util
import os
from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub.management.client import ClientCommand, add_server_arguments


class Command(ClientCommand):
    help = "Talk to a model that can use a server's tools. The model's key is read from OPENAI_API_KEY."

    def add_arguments(self, parser: CommandParser) -> None:
        add_server_arguments(parser)
        parser.add_argument(
            "--base-url",
            default=os.environ.get("OPENAI_BASE_URL"),
            help="an OpenAI-compatible endpoint, such as https://api.deepseek.com (default: OPENAI_BASE_URL)",
        )
        parser.add_argument(
            "--model", default=os.environ.get("OPENAI_MODEL"), help="as the endpoint names it (default: OPENAI_MODEL)"
        )
        parser.add_argument(
            "--max-steps", type=int, default=10, help="requests to the model for each question (default: %(default)s)"
        )

    def handle(self, *, url: str | None, command: str | None, key: str, max_steps: int, **options: Any) -> None:
        if importlib.util.find_spec("openai") is None:
            raise CommandError("Chat needs the extra 'chat'. Install it with: pip install 'toolhub[chat]'")
        if not (options["base_url"] and options["model"]):
            raise CommandError("Name the model, as in: --base-url https://api.deepseek.com --model NAME")
        if max_steps < 1:
            raise CommandError("Give --max-steps as 1 or more.")
        from toolhub.terminal.chat import Chat
        from toolhub.terminal.connection import connect
        from toolhub.terminal.endpoint import Endpoint
        from toolhub.terminal.model import Model

        model = Model(Endpoint.of(options["base_url"], os.environ.get("OPENAI_API_KEY", "")), options["model"])
        with connect(url, command, key) as connection:
            Chat(connection, model, max_steps).run()
