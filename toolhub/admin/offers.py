"""What a tenant's hosts would be offered, asked of the same code that answers them."""

import functools

from django.http import Http404

from toolhub.calls.access import Caller
from toolhub.calls.snapshots import TenantSnapshot, load_tenant
from toolhub.contracts import Principal
from toolhub.models import Tenant


def caller_of(principal: Principal, tenant: Tenant) -> Caller:
    snapshot = _snapshot(tenant.pk, tenant.version)
    if snapshot is None:
        raise Http404
    return Caller(principal, snapshot)


@functools.lru_cache(maxsize=4)
def _snapshot(tenant_id: int, version: int) -> TenantSnapshot | None:
    return load_tenant(tenant_id)
