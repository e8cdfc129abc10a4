"""Jobs that Toolhub itself runs for a tenant: a kind's maintenance, or a notice to approvers."""

import dataclasses
import time

from django.db.models import Q

from toolhub.calls.call import CallRequest
from toolhub.calls.operations import RUN_TOOL, RunMaintenance
from toolhub.contracts import Host, JsonObject, Principal, ToolError, ToolSpec
from toolhub.models import Job, Outcome, Source, Tool
from toolhub.runtime.access import Caller
from toolhub.runtime.hub import Hub
from toolhub.runtime.log import excerpts
from toolhub.runtime.log.entries import LogEntry
from toolhub.runtime.own_tools import ungranted_tool
from toolhub.runtime.snapshot_loader import source_snapshot
from toolhub.runtime.snapshots import GrantedTool

OWN_ID = "toolhub"
#: The key in a stored job's `host` that tells maintenance from a notice. Released databases hold it under this name.
_IS_MAINTENANCE = "chore"


def _principal(tenant_id: int) -> Principal:
    return Principal(id=OWN_ID, name="Toolhub", tenant_id=tenant_id)


def new_job(tenant_id: int, tool: str, arguments: JsonObject, *, is_maintenance: bool) -> tuple[Job, LogEntry]:
    """Return the job and its row in the log, neither stored yet."""
    principal = _principal(tenant_id)
    job = Job(
        tenant_id=tenant_id,
        principal=dataclasses.asdict(principal),
        host={"capabilities": {}, "session_id": "", "log_level": None, _IS_MAINTENANCE: is_maintenance},
        tool=tool,
        arguments=arguments,
        read_only=is_maintenance,
    )
    shown = excerpts.of_arguments(arguments)
    return job, LogEntry(time.time(), tenant_id, None, principal.name, tool, shown, Outcome.STARTED.value)


async def request_of(hub: Hub, job: Job, host: Host) -> CallRequest:
    """Such a job needs no grant, since only Toolhub and platform admins say what it runs."""
    tenant = await hub.snapshots.tenant(job.tenant_id)
    tool = await hub.database.run(_find, job)
    if tenant is None or tool is None:
        raise ToolError("Its tenant or its tool is gone or disabled.")
    caller = Caller(_principal(tenant.id), tenant)
    operation = RunMaintenance() if job.host[_IS_MAINTENANCE] else RUN_TOOL
    return CallRequest(hub, caller, job.tool, job.arguments, host, operation, tool=tool, job=job)


def _find(job: Job) -> GrantedTool | None:
    source_name, _, name = job.tool.partition("/")
    source = Source.objects.filter(Q(tenant=None) | Q(tenant=job.tenant_id), name=source_name, enabled=True).first()
    if source is None:
        return None
    snapshot = source_snapshot(source, job.tenant)
    if job.host[_IS_MAINTENANCE]:
        return ungranted_tool(snapshot, ToolSpec(name=name, description="", input_schema={}))
    tool = source.tools.filter(name=name, state=Tool.State.ACTIVE).first()
    return ungranted_tool(snapshot, tool.spec) if tool else None
