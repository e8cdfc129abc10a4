"""Makes, rotates and revokes keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.utils import timezone

from toolhub.guards import tokens
from toolhub.models import ApiKey, Tenant
from toolhub.services.actors import Actor
from toolhub.services.changes import assign, changing
from toolhub.services.errors import Invalid
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.tenants import NewKey, Rotation

_HINT_LENGTH = 8


@dataclass(frozen=True)
class IssuedKey:
    key: ApiKey
    #: Stored nowhere: show it now.
    token: str = field(repr=False)


def create_key(
    actor: Actor, tenant: Tenant | None, data: Mapping[str, Any], *, provisioning: bool = False
) -> IssuedKey:
    """A tenant key, or a provisioning key for one tenant or, with None, for the platform."""
    actor.require_owner(tenant, "make a key for the whole platform")
    new = parse(NewKey, data)
    provisioning = provisioning or tenant is None
    if provisioning and (new.tools or new.read_only):
        raise Invalid(
            "A provisioning key calls no tools, so it cannot be narrowed.",
            "tools" if new.tools else "read_only",
        )
    if new.expires_at and new.expires_at <= timezone.now():
        raise Invalid("This time has passed. Choose a later one.", "expires_at")
    token = tokens.new_token(tokens.PROVISIONING_PREFIX if provisioning else tokens.TENANT_PREFIX)
    with changing(actor) as change:
        key = ApiKey(tenant=tenant, provisioning=provisioning, digest=tokens.digest(token), hint=token[:_HINT_LENGTH])
        details = assign(key, new.model_dump() | {"name": new.name or "unnamed"})
        change.record("created", _subject(key), tenant, details)
    return IssuedKey(key, token)


def rotate_key(actor: Actor, key: ApiKey, data: Mapping[str, Any]) -> IssuedKey:
    """A new key on the same terms and with the same lifetime. The old one ends after the overlap."""
    actor.require_owner(key.tenant, "rotate a key of the whole platform")
    rotation = parse(Rotation, data)
    with changing(actor) as change:
        key.refresh_from_db()
        if key.revoked_at:
            raise Invalid("The key is revoked. Make a new one instead.")
        now = timezone.now()
        terms = NewKey.values_of(key) | {"expires_at": key.expires_at and now + (key.expires_at - key.created_at)}
        issued = create_key(actor, key.tenant, terms, provisioning=key.provisioning)
        ends = now + timedelta(hours=rotation.overlap_hours)
        details = assign(key, {"expires_at": min(ends, key.expires_at or ends)})
        change.record("rotated", _subject(key), key.tenant, details)
    return issued


def revoke_key(actor: Actor, key: ApiKey) -> None:
    actor.require_owner(key.tenant, "revoke a key of the whole platform")
    with changing(actor) as change:
        key.refresh_from_db()
        if key.revoked_at is None:
            assign(key, {"revoked_at": timezone.now()})
            change.record("revoked", _subject(key), key.tenant)


def _subject(key: ApiKey) -> str:
    return f"{'provisioning ' * key.provisioning}key {key} of {key.tenant or 'the platform'}"
