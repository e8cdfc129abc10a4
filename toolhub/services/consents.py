"""Members' consents to hosts: giving them, ending them, and clearing away what is left."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from toolhub.guards import tokens
from toolhub.models import Consent, Invitation, Tenant
from toolhub.services import keys, members
from toolhub.services.actors import SYSTEM, Actor
from toolhub.services.changes import changing

#: For a code to be used, and for a registration to get its first consent.
UNUSED_CODE, UNUSED_CLIENT = timedelta(minutes=10), timedelta(days=7)
#: A host keeps its registration after it is disconnected, and signs in with it again.
KEEP_ENDED = timedelta(days=365)


def give_consent(
    actor: Actor, tenant: Tenant, *, client_id: str, name: str, code: str, destination: str, read_only: bool
) -> Consent:
    """Let the host that holds this code call the tenant as the actor. A platform admin becomes a member by it."""
    with changing(actor):
        if actor.platform and not tenant.memberships.filter(user=actor.user_id).exists():
            members.add_member(actor, tenant, {"username": actor.name})
        key = keys.create_own_key(actor, tenant, {"name": name, "read_only": read_only}, hint="sign-in").key
        return Consent.objects.create(
            key=key, client_id=client_id, destination=destination, code_digest=tokens.digest(code)
        )


def end_consent(consent: Consent, reason: str) -> None:
    """For when the host or Toolhub ends it. A person revokes its key."""
    keys.revoke_key(SYSTEM, consent.key, reason=reason)


def expire_sign_ins() -> None:
    # Not imported above: serving local folders starts without these applications.
    from django.contrib.sessions.backends.db import SessionStore
    from oauth2_provider.models import Application, clear_expired, refresh_token_expire_timedelta

    now = timezone.now()
    idle = Q(renewed_at__lt=now - refresh_token_expire_timedelta())
    unused = Q(renewed_at=None, key__created_at__lt=now - UNUSED_CODE)
    for consent in Consent.objects.filter(idle | unused, key__revoked_at=None).select_related("key"):
        end_consent(consent, "The host stopped renewing its token." if consent.renewed_at else "No token was fetched.")
    clear_expired()
    SessionStore.clear_expired()
    Consent.objects.filter(key__revoked_at__lt=now - KEEP_ENDED).delete()
    Application.objects.filter(updated__lt=now - UNUSED_CLIENT).exclude(
        client_id__in=Consent.objects.values("client_id")
    ).delete()
    Invitation.objects.filter(expires_at__lt=now).delete()
