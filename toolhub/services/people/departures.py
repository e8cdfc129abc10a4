"""Says what a person leaves behind when they stop managing a tenant or the platform."""

from django.contrib.auth.models import User
from django.db.models import QuerySet

from toolhub.models import ApiKey, Membership
from toolhub.services.changes import Changing
from toolhub.services.tenants import keys
from toolhub.wording import counted, some_of


def warn_if_last_admin(change: Changing, leaving: Membership) -> None:
    admins = leaving.tenant.memberships.filter(role=Membership.Role.ADMIN, user__is_active=True)
    if list(admins[:2]) == [leaving]:
        change.warn_of_loss(
            f"{leaving.tenant.name} loses its last admin, {leaving.user}. Only a platform admin can then manage it, "
            "or make someone its admin again."
        )


def warn_of_provisioning_keys(change: Changing, user: User, among: QuerySet[ApiKey]) -> None:
    """The keys are not revoked, because programs that the person set up may depend on them."""
    if made := list(keys.active(among.filter(made_by=user))):
        change.warn_of_loss(
            f"{user} can keep an admin's rights through {counted(len(made), 'provisioning key')} that they made: "
            f"{some_of(made)}. Such a key works until you rotate or revoke it under Keys."
        )
