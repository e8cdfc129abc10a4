"""Brings an empty or older installation up to this version. Every command starts here."""

import secrets
from pathlib import Path

from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from toolhub.contracts import Config, Placement
from toolhub.guards.secrets import encryption
from toolhub.kinds import BUILT_IN, get_kind
from toolhub.models import Installation, Source, Tool
from toolhub.services.actors import SYSTEM, Actor
from toolhub.services.changes import assign, changing
from toolhub.services.errors import Invalid
from toolhub.services.sources import catalogue
from toolhub.services.sources.stored_secrets import encrypt_older_settings

KEY_CHECK = "toolhub"


def prepare() -> None:
    _reach_postgresql()
    with FileLock(settings.TOOLHUB_HOME / "setup.lock"):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)
        check_belonging()
    store_built_ins()
    encrypt_older_settings()


def _reach_postgresql() -> None:
    """Connect once without the pool, which would retry for ten seconds and then not say what failed."""
    if connection.vendor == "postgresql":
        with connection.wrap_database_errors:
            connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]


def check_belonging() -> None:
    """Refuse a secret key or a home folder other than the installation's. The first process sets both."""
    installation = Installation.objects.first()
    if installation is None or not installation.key_check:
        with changing(SYSTEM) as change:
            installation = change.installation
            if not installation.key_check:
                assign(installation, {"key_check": encryption.encrypt(KEY_CHECK), "home_id": _mark_home()})
    if not encryption.holds(installation.key_check, KEY_CHECK):
        raise Invalid(
            "This process has another secret key than the installation, so it could not read its secrets. "
            "Give it the same TOOLHUB_SECRET_KEY as the others, or share their TOOLHUB_HOME. "
            "To change the key, also give the old one as TOOLHUB_OLD_SECRET_KEY, and run: toolhub secret rotate"
        )
    if not _home_mark().exists() or _home_mark().read_text() != installation.home_id:
        raise Invalid(
            f"{settings.TOOLHUB_HOME} is not the installation's home folder, so managed roots and locks would differ. "
            "Point TOOLHUB_HOME at the folder that the others share. If that is lost, run: toolhub doctor --adopt-home"
        )


def adopt_home(actor: Actor) -> None:
    """Make this process's home folder the installation's."""
    actor.require_platform("change the home folder")
    with changing(actor) as change:
        if assign(change.installation, {"home_id": _mark_home()}):
            change.record("changed", "home folder", None)


def _home_mark() -> Path:
    return Path(settings.TOOLHUB_HOME, "home_id")


def _mark_home() -> str:
    if not _home_mark().exists():
        _home_mark().write_text(secrets.token_hex(16))
    return _home_mark().read_text()


def store_built_ins() -> None:
    for name in BUILT_IN:
        specs = async_to_sync(get_kind(name)(Config(), Placement(source_name=name)).list_tools)()
        tools = Tool.objects.filter(source__kind=name, state=Tool.State.ACTIVE)
        if dict(tools.values_list("name", "definition")) != {s.name: catalogue.definition_of(s) for s in specs}:
            with changing(SYSTEM) as change:
                source, _ = Source.objects.get_or_create(name=name, tenant=None, defaults={"kind": name})
                catalogue.store_tools(change, source, specs, hold=False)
