"""The tools by which a model follows a job. Toolhub offers them itself, with no grant."""

from typing import Annotated

from pydantic import Field

from toolhub.contracts import CallContext, Result
from toolhub.contracts.toolset import BuiltIn, Toolset

tools = Toolset()
JobId = Annotated[str, Field(description="Begins with 'job_'.")]


@tools.tool(read_only=True, asks=True)
async def get_job(context: CallContext, job_id: JobId) -> Result:
    """Wait for a slow call that answered with a job id, and get its result."""
    return await context.toolhub.get_job(job_id)


@tools.tool(destructive=False, idempotent=True)
async def cancel_job(context: CallContext, job_id: JobId) -> str:
    """Stop a job."""
    if await context.toolhub.cancel_job(job_id):
        return "The job is cancelled."
    return "The job had already ended. Call get_job for its result."


class Jobs(BuiltIn):
    title = "Jobs"
    toolset = tools


KIND = Jobs
