"""Lets an admin call a tenant's tool, through the pipeline that hosts use."""

import time
from dataclasses import dataclass

from asgiref.sync import async_to_sync
from django.db import connection

from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.pipeline import call_tool
from toolhub.calls.refusals import Refusal, Unavailable
from toolhub.contracts import Host, JsonObject, Principal, Result
from toolhub.models import Tenant
from toolhub.services.actors import Actor
from toolhub.services.errors import Invalid


@dataclass(frozen=True)
class Trial:
    result: Result
    duration_ms: float


def principal_of(actor: Actor, tenant: Tenant, tool_mode: str = "") -> Principal:
    """The admin, as the holder of a key that narrows nothing."""
    return Principal(
        id=f"admin:{tenant.pk}:{actor.user_id or actor.name}",
        name=f"{actor.name} (Try it)",
        tenant_id=tenant.pk,
        user_id=actor.user_id,
        tool_mode=tool_mode,
    )


def try_tool(actor: Actor, tenant: Tenant, name: str, arguments: JsonObject) -> Trial:
    """`name` is the one that hosts see. The call is real, and is logged. A refusal is raised as Invalid."""
    actor.require_tenant(tenant)

    async def run() -> Trial:
        async with Hub.running() as hub:
            snapshot = await hub.directory.tenant(tenant.pk, at_least=tenant.version)
            if snapshot is None or snapshot.suspended:
                raise Invalid("The tenant is suspended or deleted, so its tools cannot be called.")
            began = time.monotonic()
            # Search mode takes no tool away, and lets the admin try a search too.
            caller = Caller(principal_of(actor, tenant, tool_mode="search"), snapshot)
            result = await call_tool(hub, caller, name, arguments, Host())
            return Trial(result, (time.monotonic() - began) * 1000)

    connection.close()
    try:
        return async_to_sync(run)()
    except (Refusal, Unavailable) as refusal:
        raise Invalid(str(refusal)) from None
