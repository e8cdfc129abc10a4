"""Saves and removes sources."""

from collections.abc import Mapping, Sequence

from django.db.models import Q

from toolhub.contracts import ToolSpec
from toolhub.guards import encryption
from toolhub.kinds import BUILT_IN
from toolhub.models import Door, Source
from toolhub.services import catalogue
from toolhub.services.actors import Actor
from toolhub.services.changes import assign, changing
from toolhub.services.errors import Conflict, Invalid
from toolhub.services.source_drafts import SourceDraft


def save_source(actor: Actor, draft: SourceDraft, tools: Sequence[ToolSpec] | None) -> Source:
    """Create or replace a source. `tools` come from `load_tools`; None leaves the stored ones."""
    actor.require_owner(draft.tenant, "configure a source of the platform")
    with changing(actor) as change:
        source = Source.objects.filter(name=draft.name, tenant=draft.tenant).first() or _new_source(actor, draft)
        created, old_config = source.pk is None, source.config
        details = assign(source, draft.settings.model_dump() | {"config": draft.stored_config})
        if secrets := _save_secrets(source, draft.secrets):
            details["secrets"] = secrets
        if secrets or "config" in details:
            assign(source, {"revision": source.revision + 1})
        if details.pop("config", None):
            names = {**old_config, **source.config}
            details["settings"] = [name for name in names if old_config.get(name) != source.config.get(name)]
        if details:
            change.record("created" if created else "changed", f"source {source}", source.tenant, details)
            change.touch_users_of(source)
        if tools is not None:
            catalogue.store_tools(change, source, tools, hold=draft.config.holds_changes())
        if "prefix" in details and not created:
            catalogue.rename_tools(source)
    return source


def delete_source(actor: Actor, source: Source) -> None:
    """Its tools, their grants and its secrets go with it."""
    actor.require_owner(source.tenant, "remove a source of the platform")
    if source.kind in BUILT_IN:
        raise Invalid("A built-in source cannot be removed. Withdraw its tools instead.")
    with changing(actor) as change:
        change.record("removed", f"source {source}", source.tenant)
        change.touch_users_of(source)
        source.delete()


def _new_source(actor: Actor, draft: SourceDraft) -> Source:
    # A tenant names a tool as source/tool, so its own sources and the platform's share one set of names.
    if Source.objects.filter(Q(tenant=None) if draft.tenant else Q(), name=draft.name).exists():
        raise Conflict(f"The name '{draft.name}' is taken by another source. Choose another.", "name")
    return Source(name=draft.name, tenant=draft.tenant, from_manifest=actor.door == Door.MANIFEST)


def _save_secrets(source: Source, values: Mapping[str, str]) -> list[str]:
    """Keep exactly these. Answers the names of those that changed."""
    stored = dict(source.secrets.values_list("name", "ciphertext"))
    source.secrets.exclude(name__in=values).delete()
    changed = [name for name, value in values.items() if not encryption.holds(stored.get(name, ""), value)]
    for name in changed:
        source.secrets.update_or_create(name=name, defaults={"ciphertext": encryption.encrypt(values[name])})
    return changed
