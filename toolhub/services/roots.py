"""Adds, changes and removes a tenant's roots."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction

from toolhub.models import Door, SandboxRoot, Tenant
from toolhub.services.actors import Actor
from toolhub.services.changes import assign, changing
from toolhub.services.errors import Conflict, Invalid
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.roots import NewRoot, RootSettings
from toolhub.spelling import quoted


def create_root(actor: Actor, tenant: Tenant, data: Mapping[str, Any]) -> SandboxRoot:
    actor.require_tenant(tenant)
    new = parse(NewRoot, data)
    with changing(actor) as change:
        if tenant.roots.filter(name=new.name).exists():
            raise Conflict(f"The tenant already has a root '{new.name}'. Choose another name.", "name")
        root = SandboxRoot(tenant=tenant, name=new.name, from_manifest=actor.door == Door.MANIFEST)
        change.record("created", _subject(root), tenant, _save(actor, root, new))
    return root


def update_root(actor: Actor, root: SandboxRoot, data: Mapping[str, Any]) -> SandboxRoot:
    """Change the given settings, and leave the others."""
    actor.require_tenant(root.tenant)
    with changing(actor) as change:
        root.refresh_from_db()
        if details := _save(actor, root, parse(RootSettings, {**RootSettings.values_of(root), **data})):
            change.record("changed", _subject(root), root.tenant, details)
    return root


def delete_root(actor: Actor, root: SandboxRoot) -> None:
    """The folder and its files stay."""
    actor.require_tenant(root.tenant)
    if root.path:
        actor.require_platform("remove a root on a host path")
    with changing(actor) as change:
        change.record("removed", _subject(root), root.tenant)
        root.delete()


def _subject(root: SandboxRoot) -> str:
    return f"root {root.tenant}/{root}"


def _save(actor: Actor, root: SandboxRoot, wanted: RootSettings) -> dict[str, list[Any]]:
    if wanted.path or root.path:
        actor.require_platform("name a path on the server, or change a root that has one", "path")
    details = assign(root, RootSettings.values_of(wanted) | {"path": wanted.path and _real_folder(wanted.path)})
    if not root.path:
        transaction.on_commit(lambda: root.folder.mkdir(mode=0o700, parents=True, exist_ok=True))
    return details


def _real_folder(given: str) -> str:
    path = os.path.expanduser(given)
    if not os.path.isabs(path):
        raise Invalid("Give the folder's whole path, such as /srv/docs.", "path")
    path = os.path.realpath(path)
    if not os.path.isdir(path):
        raise Invalid(f"There is no folder {quoted(path, 300)} on the server. Make it first.", "path")
    if Path(path).is_relative_to(settings.TOOLHUB_HOME):
        raise Invalid("This is inside Toolhub's own home folder, which no root may reach.", "path")
    return path
