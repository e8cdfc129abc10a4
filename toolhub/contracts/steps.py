"""A step that another package adds to the pipeline of every call."""

from dataclasses import dataclass

from toolhub.contracts.calls import Principal, Result
from toolhub.contracts.tools import JsonObject


@dataclass(frozen=True, slots=True, kw_only=True)
class CallInfo:
    """What a step is told of a call."""

    principal: Principal
    #: The tenant's slug.
    tenant: str
    #: The tool, as `source/tool`. For a resource or a prompt, it is the tool whose grant gives access.
    tool: str
    read_only: bool
    #: The MCP method, such as `tools/call` or `resources/read`.
    method: str
    #: A script made the call, and will read the result as data.
    in_script: bool
    #: The arguments as the source gets them, the grant's fixed arguments included. A step must not change them.
    arguments: JsonObject


class Step:
    """Each process makes one instance, and calls it on the event loop for every tenant. It must not block."""

    async def before_run(self, call: CallInfo) -> None:
        """Raise ToolError to refuse the call. A job is checked when it is submitted, and again when it starts."""

    async def after_run(self, call: CallInfo, result: Result) -> Result:
        """Return the result that the caller gets, or raise ToolError to withhold it. Errors pass here too."""
        return result
