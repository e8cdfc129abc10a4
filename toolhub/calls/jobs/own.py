"""Jobs that Toolhub runs for a tenant on its own account: a kind's chore, or a notice to approvers."""

import dataclasses
import time
from typing import Any

from django.db.models import Q

from toolhub.calls import excerpts
from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.log_rows import Entry
from toolhub.calls.own_tools import ungranted_offer
from toolhub.calls.running import AdmittedCall
from toolhub.calls.snapshots import Offer, source_snapshot
from toolhub.contracts import CallContext, Host, JsonObject, Kind, Principal, Result, ToolError, ToolSpec
from toolhub.models import Job, Outcome, Source, Tool

OWN_ID = "toolhub"


def _principal(tenant_id: int) -> Principal:
    return Principal(id=OWN_ID, name="Toolhub", tenant_id=tenant_id)


def new_job(tenant_id: int, tool: str, arguments: JsonObject, *, chore: bool) -> tuple[Job, Entry]:
    """The job and its row in the log, neither stored yet."""
    principal = _principal(tenant_id)
    job = Job(
        tenant_id=tenant_id,
        principal=dataclasses.asdict(principal),
        host={"capabilities": {}, "session_id": "", "log_level": None, "chore": chore},
        tool=tool,
        arguments=arguments,
        read_only=chore,
    )
    shown = excerpts.of_arguments(arguments)
    return job, Entry(time.time(), tenant_id, None, principal.name, tool, shown, Outcome.STARTED.value)


async def admit(hub: Hub, job: Job, host: Host) -> AdmittedCall:
    """It needs no grant, since only Toolhub and platform admins say what such a job runs."""
    tenant = await hub.directory.tenant(job.tenant_id)
    offer = await hub.database.run(_find, job)
    if tenant is None or offer is None:
        raise ToolError("Its tenant or its tool is gone or disabled.")
    caller = Caller(_principal(tenant.id), tenant)
    if not job.host["chore"]:
        return AdmittedCall(hub, caller, offer, await offer.rules.apply(job.arguments, hub.compute), host)

    async def run_chore(kind: Kind[Any], context: CallContext) -> Result:
        return Result.of(await kind.run_chore(offer.name, job.arguments, context))

    return AdmittedCall(hub, caller, offer, job.arguments, host, run_chore)


def _find(job: Job) -> Offer | None:
    source_name, _, name = job.tool.partition("/")
    source = Source.objects.filter(Q(tenant=None) | Q(tenant=job.tenant_id), name=source_name, enabled=True).first()
    if source is None:
        return None
    snapshot = source_snapshot(source, job.tenant)
    if job.host["chore"]:
        return ungranted_offer(snapshot, ToolSpec(name=name, description="", input_schema={}))
    tool = source.tools.filter(name=name, state=Tool.State.ACTIVE).first()
    return ungranted_offer(snapshot, tool.spec) if tool else None
