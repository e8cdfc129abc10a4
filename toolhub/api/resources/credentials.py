"""The credentials that a tenant brings to sources."""

from datetime import datetime

from toolhub.api.operations import operation
from toolhub.api.shapes import ListPage, Output, Paging, page
from toolhub.models import Source, Tenant
from toolhub.services.actors import SYSTEM, Actor
from toolhub.services.credentials import credentials
from toolhub.services.credentials.credentials import CredentialSlot, CredentialValues


class CredentialOut(Output):
    source: str
    secrets: list[str]
    """The names to give values for. Empty where the tenant's admin signs in from a browser."""
    set_at: datetime | None
    """Null while the tenant has none that works."""


@operation("GET", "tenants/<tenant>/credentials/")
def list_credentials(actor: Actor, tenant: Tenant, query: Paging) -> ListPage[CredentialOut]:
    """List the sources that need a credential of the tenant. No request reads a value."""

    def show(source: Source) -> CredentialOut:
        slot = CredentialSlot(source, tenant)
        set_at = slot.rows.filter(lapsed=False).values_list("created_at", flat=True).first()
        return CredentialOut(source=source.name, secrets=slot.names, set_at=set_at)

    # The sources are already filtered for this actor. Some belong to the platform, and the tenant may see their
    # names.
    return page(SYSTEM, credentials.sources_needing(actor, tenant, "tenant"), query, show)


@operation("PUT", "tenants/<tenant>/credentials/<source>/")
def set_credential(actor: Actor, tenant: Tenant, source: str, body: CredentialValues) -> None:
    """Set or replace the tenant's values for all of a source's `${tenant.NAME}` secrets."""
    credentials.set_values(actor, source, tenant, "tenant", body)


@operation("DELETE", "tenants/<tenant>/credentials/<source>/")
def remove_credential(actor: Actor, tenant: Tenant, source: str) -> None:
    """Remove the tenant's credential for a source. Its calls to that source stop."""
    credentials.remove(actor, source, tenant, "tenant")
