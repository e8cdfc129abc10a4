"""Makes the installation match a manifest, in one transaction."""

from dataclasses import dataclass
from pathlib import Path

from django.db import transaction
from django.db.models import Max

from toolhub.manifest.entries import TenantEntry
from toolhub.manifest.holdings import read_holdings
from toolhub.manifest.leftovers import Leftovers
from toolhub.manifest.reading import ManifestFile
from toolhub.manifest.sources import LoadedSource, load_sources
from toolhub.manifest.tenants import TenantContents, save_tenant
from toolhub.models import Change, Source, Tenant, Tool
from toolhub.services.actors import Actor
from toolhub.services.changes import changing
from toolhub.services.errors import Conflict, at
from toolhub.services.tenants.grants import NameClash, checking_names_last
from toolhub.services.tenants.selection import ToolFinder


@dataclass(frozen=True)
class Applied:
    changes: list[Change]
    #: What is no longer in the manifest, and --prune would remove.
    kept: list[str]
    notes: list[str]


def apply_manifest(actor: Actor, path: Path, *, dry_run: bool = False, prune: bool = False) -> Applied:
    """Apply a manifest, and return what changed. A dry run returns what would change."""
    actor.require_platform("apply a manifest")
    file = ManifestFile(path)
    leftovers = Leftovers(actor, prune)
    with file.placing_problems():
        sources = load_sources(actor, file)
        drafts = [each.draft for of_owner in sources.values() for each in of_owner]
        leftovers.notes += [f"source {draft.name}: {note}" for draft in drafts for note in draft.notes]
        with changing(actor) as change:
            last = Change.objects.aggregate(last=Max("pk"))["last"] or 0
            try:
                with checking_names_last(actor, Tenant.objects.all()):
                    _apply(file, sources, leftovers)
            except NameClash as clash:
                advice = " Without --prune, what the manifest no longer holds is kept." * bool(leftovers.kept)
                slug = clash.tenant.slug
                place = ("tenants", slug, "tools") if slug in file.manifest.tenants else ("sources",)
                raise Conflict(f"{clash}{advice}", *place) from None
            change.finish_checks()
            changes = list(Change.objects.filter(pk__gt=last).order_by("pk"))
            transaction.set_rollback(dry_run)
    return Applied(changes, leftovers.kept, leftovers.notes)


def _apply(file: ManifestFile, sources: dict[str | None, list[LoadedSource]], leftovers: Leftovers) -> None:
    actor, entries = leftovers.actor, file.manifest.tenants
    source_ids = {each.save(actor, None).pk for each in sources.get(None, ())}
    stored = {tenant.slug: tenant for tenant in Tenant.objects.all()}
    holdings, contents = read_holdings(Tenant.objects.all()), {}
    for slug, tenant in stored.items():
        if slug in entries or tenant.deleted_at:
            continue
        if tenant.from_manifest:
            leftovers.found_tenant(tenant)
        elif tenant.declared:
            # An admin made the tenant, so only what a manifest added to it is left over.
            contents[slug] = TenantContents(tenant, TenantEntry(), leftovers, holdings[tenant.pk])
    for slug, entry in entries.items():
        with at("tenants", slug):
            tenant = save_tenant(actor, slug, entry, stored.get(slug))
        contents[slug] = TenantContents(tenant, entry, leftovers, holdings[tenant.pk])
        if tenant.suspended and "suspended" not in entry.model_fields_set:
            leftovers.notes.append(f"The tenant {slug} stays suspended. To change that, write `suspended: false`.")
    for each in contents.values():
        each.find_leftover_roots()
    finder = ToolFinder(actor)
    for slug, each in contents.items():
        source_ids.update(each.apply(sources.get(slug, ()), finder, file.folder))
    leftovers.find_sources(source_ids)
    leftovers.notes += _notes_on_sources(source_ids)


def _notes_on_sources(source_ids: set[int]) -> list[str]:
    disabled = Source.objects.filter(enabled=False).values_list("pk", "name")
    holding = Source.objects.filter(tools__state=Tool.State.HELD).distinct().values_list("pk", "name")
    return [
        *(f"The source {name} is disabled until `enabled: true`." for pk, name in disabled if pk in source_ids),
        *(f"Tools of {name} are held until an admin accepts them." for pk, name in holding if pk in source_ids),
    ]
