"""Who changes configuration, and what they may see and do."""

import getpass
from dataclasses import dataclass
from typing import TypeVar

from django.contrib.auth.models import User
from django.db.models import Model, Q, QuerySet

from toolhub.contracts import JsonObject
from toolhub.models import ApiKey, Change, ChangeOrigin, Membership, Secret, Source, Tenant, Tool
from toolhub.services.errors import Forbidden, NotFound

_M = TypeVar("_M", bound=Model)


@dataclass(frozen=True)
class Actor:
    name: str
    origin: ChangeOrigin
    #: A platform admin manages everything. Anyone else manages only the tenants in `tenant_ids`.
    platform: bool = False
    tenant_ids: frozenset[int] = frozenset()
    user_id: int | None = None
    key_id: int | None = None

    @classmethod
    def of_user(cls, user: User, origin: ChangeOrigin = ChangeOrigin.ADMIN) -> "Actor":
        managed = Membership.objects.filter(user=user, role=Membership.Role.ADMIN, tenant__deleted_at=None)
        tenant_ids = frozenset(() if user.is_superuser else managed.values_list("tenant_id", flat=True))
        return cls(user.get_username(), origin, user.is_superuser, tenant_ids, user.pk)

    @classmethod
    def of_key(cls, key: ApiKey) -> "Actor":
        tenant_ids = frozenset(() if key.tenant_id is None else [key.tenant_id])
        return cls(f"key {key}", ChangeOrigin.API, key.tenant_id is None, tenant_ids, key_id=key.pk)

    @classmethod
    def at_terminal(cls, origin: ChangeOrigin = ChangeOrigin.COMMAND) -> "Actor":
        """Whoever can run a command holds the database, and so is a platform admin."""
        try:
            return cls(getpass.getuser(), origin, platform=True)
        except (KeyError, OSError):
            return cls("terminal", origin, platform=True)

    def require_platform(self, doing: str, *path: str | int) -> None:
        if not self.platform:
            raise Forbidden(f"Only a platform admin can {doing}.", *path)

    def require_tenant(self, tenant: Tenant) -> None:
        if not (self.platform or tenant.pk in self.tenant_ids):
            raise NotFound("There is no such tenant.")

    def require_owner(self, tenant: Tenant | None, doing: str) -> None:
        """Require the right to manage what belongs to this tenant or, with None, to the platform."""
        if tenant is None:
            self.require_platform(doing)
        else:
            self.require_tenant(tenant)

    def restrict(self, rows: QuerySet[_M]) -> QuerySet[_M]:
        """Return the rows that this actor may see. A model with no known owner is the platform's alone."""
        if self.platform:
            return rows
        model: type[Model] = rows.model
        ids = self.tenant_ids
        granted = Tool.objects.filter(grants__tenant__in=ids)
        special: dict[type[Model], Q] = {
            Tenant: Q(pk__in=ids),
            Source: Q(tenant__in=ids),
            Secret: Q(source__tenant__in=ids),
            Tool: Q(source__tenant__in=ids) | Q(pk__in=granted.values("pk")),
        }
        if model in special:
            return rows.filter(special[model])
        return rows.filter(tenant__in=ids) if hasattr(model, "tenant_id") else rows.none()

    def details_of(self, change: Change) -> JsonObject:
        """Return a change's details. Only platform admins see paths on the server."""
        return {name: value for name, value in change.details.items() if self.platform or name != "path"}


SYSTEM = Actor("toolhub", ChangeOrigin.SYSTEM, platform=True)
