"""`toolhub key`."""

from typing import Any

from django.core.management.base import CommandError, CommandParser

from toolhub.management.base import ToolhubCommand
from toolhub.services.actors import Actor
from toolhub.services.keys import create_key
from toolhub.services.tenants import find_tenant


class Command(ToolhubCommand):
    help = "Make keys."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new key")
        create.add_argument("tenant", nargs="?", help="the tenant's slug")
        create.add_argument("--admin", action="store_true", help="a provisioning key, for the REST API")
        create.add_argument("--name", default="", help="who or what holds it")
        create.add_argument(
            "--tools",
            nargs="+",
            action="extend",
            default=[],
            metavar="PATTERN",
            help="only these tools, such as 'files/*'",
        )
        create.add_argument("--read-only", action="store_true", help="only tools that change nothing")

    def handle(self, *, tenant: str | None, admin: bool, **options: Any) -> None:
        if not (tenant or admin):
            raise CommandError("Name a tenant, or give --admin for a provisioning key.")
        actor = Actor.at_terminal()
        data = {name: options[name] for name in ("name", "tools", "read_only")}
        owner = find_tenant(actor, tenant) if tenant else None
        self.stdout.write(create_key(actor, owner, data, provisioning=admin).token)
