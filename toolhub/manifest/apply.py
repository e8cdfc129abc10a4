"""Makes the installation match a manifest, in one transaction."""

import os
from collections.abc import Sequence
from pathlib import Path

from django.db import transaction
from django.db.models import Max

from toolhub.contracts import JsonObject, ToolError, ToolSpec
from toolhub.kinds import get_kind
from toolhub.manifest.reading import TenantEntry, read_manifest
from toolhub.models import Change, Tenant
from toolhub.services import grants, roots, sources, tenants
from toolhub.services.actors import Actor
from toolhub.services.changes import changing
from toolhub.services.errors import Invalid, at
from toolhub.services.inputs.tenants import TenantSettings
from toolhub.services.source_drafts import SourceDraft, draft_source, load_tools


def apply_manifest(actor: Actor, path: Path, *, dry_run: bool = False) -> list[Change]:
    """Answers what changed, or would."""
    manifest = read_manifest(path)
    folder = path.resolve().parent
    loaded = []
    for name, entry in manifest.sources.items():
        with at("sources", name):
            loaded.append(_load_source(actor, name, entry, folder))
    with changing(actor):
        last = Change.objects.aggregate(last=Max("pk"))["last"] or 0
        for draft, tools in loaded:
            with at("sources", draft.name):
                sources.save_source(actor, draft, tools)
        for slug, tenant in manifest.tenants.items():
            with at("tenants", slug):
                _apply_tenant(actor, slug, tenant, folder)
        changes = list(Change.objects.filter(pk__gt=last).order_by("pk"))
        transaction.set_rollback(dry_run)
    return changes


def _load_source(actor: Actor, name: str, entry: JsonObject, folder: Path) -> tuple[SourceDraft, Sequence[ToolSpec]]:
    try:
        entry = get_kind(str(entry.get("kind"))).config_type.anchored(entry, folder)
    except ToolError as error:
        raise Invalid(str(error), "kind") from None
    draft = draft_source(actor, name, entry, secrets=os.environ)
    return draft, load_tools(draft)


def _apply_tenant(actor: Actor, slug: str, entry: TenantEntry, folder: Path) -> None:
    settings = TenantSettings.values_of(entry)
    if "suspended" not in entry.model_fields_set:
        # A suspension made in an emergency outlasts the next routine apply.
        del settings["suspended"]
    if tenant := Tenant.objects.filter(slug=slug, deleted_at=None).first():
        tenants.update_tenant(actor, tenant, settings)
    else:
        tenant = tenants.create_tenant(actor, {"slug": slug, **settings})
    for name, root in entry.roots.items():
        data = root.model_dump() | {"path": root.path and str(folder / os.path.expanduser(root.path))}
        with at("roots", name):
            if existing := tenant.roots.filter(name=name).first():
                roots.update_root(actor, existing, data)
            else:
                roots.create_root(actor, tenant, {"name": name, **data})
    with at("tools"):
        grants.grant_tools(actor, tenant, entry.tools)
