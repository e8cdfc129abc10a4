"""The folders of a tenant."""

from toolhub.api.operations import operation
from toolhub.api.shapes import ListPage, Output, Paging, changes_to, one, page
from toolhub.models import SandboxRoot, Tenant
from toolhub.services.actors import Actor
from toolhub.services.inputs.roots import NewRoot, RootSettings
from toolhub.services.tenants import roots


class RootOut(Output, NewRoot):
    path: str | None = None  # type: ignore[assignment]
    """The folder on the server. Null for a managed root, and for a tenant's key."""
    managed: bool
    """Whether Toolhub made the folder and keeps it."""
    from_manifest: bool


@operation("GET", "tenants/<tenant>/roots/")
def list_roots(actor: Actor, tenant: Tenant, query: Paging) -> ListPage[RootOut]:
    """List the folders that a tenant's file tools may use. The first is the default."""
    return page(actor, tenant.roots.all(), query, lambda root: _shown(actor, root))


@operation("POST", "tenants/<tenant>/roots/", status=201)
def create_root(actor: Actor, tenant: Tenant, body: NewRoot) -> RootOut:
    """Give a tenant a folder. Only a platform key may name a path."""
    return _shown(actor, roots.create_root(actor, tenant, body))


@operation("GET", "tenants/<tenant>/roots/<name>/")
def get_root(actor: Actor, tenant: Tenant, name: str) -> RootOut:
    """Read a root's settings."""
    return _shown(actor, one(actor, tenant.roots.all(), name=name))


@operation("PATCH", "tenants/<tenant>/roots/<name>/", schema=changes_to(RootSettings, "RootChanges"))
def update_root(actor: Actor, tenant: Tenant, name: str, body: RootSettings) -> RootOut:
    """Change the given settings of a root, and leave the others."""
    return _shown(actor, roots.update_root(actor, one(actor, tenant.roots.all(), name=name), body))


@operation("DELETE", "tenants/<tenant>/roots/<name>/")
def delete_root(actor: Actor, tenant: Tenant, name: str) -> None:
    """Take a root from a tenant."""
    roots.delete_root(actor, one(actor, tenant.roots.all(), name=name))


def _shown(actor: Actor, root: SandboxRoot) -> RootOut:
    return RootOut.of(root, path=root.path if root.path and actor.platform else None, managed=not root.path)
