"""The command `toolhub admin`."""

import sys
from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import CommandError, CommandParser

from toolhub.management.base import ToolhubCommand
from toolhub.services.actors import Actor
from toolhub.services.changes import changing
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.people import NewAccount, NewMember
from toolhub.services.people import accounts, members
from toolhub.services.tenants.tenants import find_tenant
from toolhub.wording import did_you_mean, quoted


class Command(ToolhubCommand):
    help = "Make an account for the web admin, or reset its password."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="make a platform admin, and print the password")
        create.add_argument("--tenant", metavar="SLUG", help="make an admin of this tenant alone")
        reset = actions.add_parser(
            "reset-password", help="print a new password, and end the account's sessions, own keys and hosts"
        )
        for action in (create, reset):
            action.add_argument(
                "username",
                nargs="?",
                default=accounts.FIRST_ADMIN,
                help="what the person logs in with (default: %(default)s)",
            )
            action.add_argument(
                "--password-stdin", action="store_true", help="read the password from standard input, and print none"
            )

    def handle(self, *, action: str, username: str, password_stdin: bool, **options: Any) -> None:
        given = sys.stdin.readline().rstrip("\r\n") if password_stdin else ""
        if password_stdin and not given:
            raise CommandError("Standard input holds no password.")
        actor = Actor.at_terminal()
        if action == "create":
            password = _create(actor, username, given, options["tenant"])
        else:
            password = accounts.reset_password(actor, _find(username), given)
        if not given:
            self.stdout.write(password)


def _create(actor: Actor, username: str, password: str, slug: str | None) -> str:
    with changing(actor):
        data = {"username": username, "password": password, "platform_admin": slug is None}
        issued = accounts.create_account(actor, parse(NewAccount, data))
        if slug is not None:
            members.add_member(
                actor, find_tenant(actor, slug), parse(NewMember, {"username": username, "role": "admin"})
            )
    return issued.password


def _find(username: str) -> User:
    if user := User.objects.filter(username__iexact=username).first():
        return user
    hint = did_you_mean(username, User.objects.values_list("username", flat=True))
    raise CommandError(f"There is no account {quoted(username)}.{hint or ' Make it with: toolhub admin create'}")
