"""Turns a stored job back into a call request, for the caller as they are now."""

from django.contrib.auth.models import User
from django.db.models import Q

from toolhub.calls.call import CallRequest
from toolhub.calls.identity import identify_again
from toolhub.calls.jobs import own, rows
from toolhub.contracts import Host, Principal, ToolError
from toolhub.models import ApiKey, Job, Membership
from toolhub.runtime.hub import Hub


async def request_of_job(hub: Hub, job: Job, host: Host) -> CallRequest:
    """Raise ToolError if the caller's access has ended."""
    # A worker must not judge the job by settings that are older than the job.
    await hub.snapshots.tenant(job.tenant_id, at_least=job.tenant_version)
    if job.principal["id"] == own.OWN_ID:
        return await own.request_of(hub, job, host)
    principal = rows.principal_of(job)
    is_known = bool(principal.digest) or await hub.database.run(_still_manages_tenant, principal)
    caller = await identify_again(hub, principal) if is_known else None
    if caller is None:
        raise ToolError("Its caller may no longer use the tool.")
    return CallRequest(hub, caller, job.tool, job.arguments, host, tool=caller.tenant.by_path.get(job.tool), job=job)


def _still_manages_tenant(principal: Principal) -> bool:
    """A call from Try it is made by an admin or a provisioning key, so it has no tenant key that could be revoked."""
    if principal.key_id:
        return any(key.status == "active" for key in ApiKey.objects.filter(pk=principal.key_id))
    manages = Q(is_superuser=True) | Q(memberships__tenant=principal.tenant_id, memberships__role=Membership.Role.ADMIN)
    return principal.user_id is None or User.objects.filter(manages, pk=principal.user_id, is_active=True).exists()
