"""The command `toolhub index`."""

import functools
from typing import Any

from django.core.management.base import CommandParser
from django.template.defaultfilters import filesizeformat
from tqdm import tqdm

from toolhub.management.base import ToolhubCommand
from toolhub.services.actors import Actor
from toolhub.services.tenants.indexes import update_index
from toolhub.services.tenants.tenants import find_tenant


class Command(ToolhubCommand):
    help = "Bring the search indexes of a tenant's roots up to date, and wait."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("tenant", help="the tenant's slug")

    def handle(self, *, tenant: str, **options: Any) -> None:
        actor = Actor.at_terminal()
        roots = find_tenant(actor, tenant).roots.all()
        if not roots:
            self.stdout.write("The tenant has no roots, so there is nothing to index.")
        for root in roots:
            with tqdm(desc=root.name, unit=" files", delay=0.01, mininterval=0.1 if self.stderr.isatty() else 5) as bar:
                status = update_index(actor, root, functools.partial(_show, bar))
            if status.state == "ready":
                text, index = filesizeformat(status.text_bytes or 0), filesizeformat(status.index_bytes or 0)
                self.stdout.write(f"{root}: ready. {status.files:,} files, {text} of text, an index of {index}.")
            else:
                self.stdout.write(f"{root}: {status.state}. {status.explanation}")


def _show(bar: Any, done: int, total: int) -> None:
    # Update the bar. Its initial delay keeps it from showing for a root that needs no index.
    bar.total, bar.delay = total, 0
    bar.update(done - bar.n)
