"""The command `toolhub secret`."""

from typing import Any

from django.core.management.base import CommandParser

from toolhub.management.base import ToolhubCommand
from toolhub.services.actors import Actor
from toolhub.services.installation.secret_key import rotate_secret_key


class Command(ToolhubCommand):
    help = "Rotate the secret key, under which the secrets of sources are encrypted."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_subparsers(dest="action", required=True).add_parser(
            "rotate",
            help="encrypt all secrets under a new key",
            description=(
                "A generated key is replaced while servers run. With TOOLHUB_SECRET_KEY, first set that to the new "
                "key and TOOLHUB_OLD_SECRET_KEY to the present one, for every server and worker and for this command. "
                "If it is interrupted, run it again."
            ),
        )

    def handle(self, **options: Any) -> None:
        rotated = rotate_secret_key(Actor.at_terminal())
        self.stdout.write(f"Secrets now under the new key: {rotated.count}.")
        for name in rotated.unreadable:
            self.stderr.write(f"No known key opens the secret {name}. Enter it again.")
        if rotated.retired_to:
            self.stdout.write(
                "Running servers read the new key by themselves. Restart them to end logins signed by the old one.\n"
                f"The old key is in {rotated.retired_to}. Delete that once no backup of the database needs it."
            )
        else:
            self.stdout.write(
                "Restart any server or worker that lacks the new key: it cannot read secrets now.\n"
                "Then unset TOOLHUB_OLD_SECRET_KEY. Keep its value for as long as a backup of the database needs it."
            )
