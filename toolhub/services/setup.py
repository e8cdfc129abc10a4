"""Brings an empty or older installation up to this version. Every command starts here."""

from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from toolhub.contracts import Config, Placement
from toolhub.kinds import BUILT_IN, get_kind
from toolhub.models import Source, Tool
from toolhub.services import catalogue
from toolhub.services.actors import SYSTEM
from toolhub.services.changes import changing


def prepare() -> None:
    with FileLock(settings.TOOLHUB_HOME / "setup.lock"):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)
    store_built_ins()


def store_built_ins() -> None:
    for name in BUILT_IN:
        specs = async_to_sync(get_kind(name)(Config(), Placement(source_name=name)).list_tools)()
        tools = Tool.objects.filter(source__kind=name, state=Tool.State.ACTIVE)
        if dict(tools.values_list("name", "definition")) != {s.name: catalogue.definition_of(s) for s in specs}:
            with changing(SYSTEM) as change:
                source, _ = Source.objects.get_or_create(name=name, tenant=None, defaults={"kind": name})
                catalogue.store_tools(change, source, specs, hold=False)
