"""Makes, rotates and revokes keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.utils import timezone

from toolhub.calls.access import Caller
from toolhub.calls.snapshots import Offer, load_tenant
from toolhub.guards import tokens
from toolhub.models import ApiKey, Tenant
from toolhub.services.actors import Actor
from toolhub.services.changes import assign, changing
from toolhub.services.errors import Invalid
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.tenants import NewKey, Rotation

_HINT_LENGTH = 8
_LONGEST_LIFE = timedelta(days=36525)
#: A use is noted no more often than this, so that reading does not mean writing.
_USE_PRECISION = timedelta(minutes=1)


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
    if new.expires_at and new.expires_at > timezone.now() + _LONGEST_LIFE:
        raise Invalid("This is over 100 years away. Leave it out for a key that does not expire.", "expires_at")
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


def use_provisioning_key(token: str) -> ApiKey | None:
    """The provisioning key of this token, if it and its tenant are in good standing."""
    key = ApiKey.objects.select_related("tenant").filter(digest=tokens.digest(token), provisioning=True).first()
    if key is None or key.status != "active" or (key.tenant and (key.tenant.suspended or key.tenant.deleted_at)):
        return None
    now = timezone.now()
    if key.last_used_at is None or now - key.last_used_at > _USE_PRECISION:
        assign(key, {"last_used_at": now})
    return key


def explain_key(actor: Actor, key: ApiKey) -> list[tuple[Offer, str | None]]:
    """Each of the tenant's tools, with why the key cannot call it, or None when it can."""
    actor.require_owner(key.tenant, "read a key of the whole platform")
    tenant = load_tenant(key.tenant_id) if key.tenant_id else None
    if tenant is None:
        return []
    if key.provisioning:
        reason = "A provisioning key calls no tools."
    elif key.status != "active":
        reason = f"The key is {key.status}."
    else:
        reason = "The tenant is suspended." if tenant.suspended else ""
    caller = Caller(key.as_principal(), tenant)
    return [(offer, reason or caller.why_not(offer)) for offer in tenant.offers.values()]


def _subject(key: ApiKey) -> str:
    return f"{'provisioning ' * key.provisioning}key {key} of {key.tenant or 'the platform'}"
