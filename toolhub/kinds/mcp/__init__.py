"""The kind `mcp`: another MCP server, at a URL or started from a command."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import mcp_types as types
from mcp.shared import inbound
from pydantic import BaseModel, ValidationError

from toolhub.contracts import PROMPT, CallContext, JsonObject, Kind, Placement, Result, ToolError, ToolSpec
from toolhub.kinds.mcp import finishing, listing
from toolhub.kinds.mcp.callers import Call
from toolhub.kinds.mcp.config import McpConfig
from toolhub.kinds.mcp.connection import TASKS, Connection
from toolhub.kinds.mcp.failures import Lost, SessionLost, Unsupported
from toolhub.kinds.mcp.server import Server

Work = Callable[[Connection, Call], Awaitable[JsonObject]]
#: These tell of the hop between Toolhub and the server, and would mislead a host.
_OWN_META = (types.SERVER_INFO_META_KEY, "io.modelcontextprotocol/related-task")
_RESULTS: dict[str, type[BaseModel]] = {
    "tools/call": types.CallToolResult,
    "resources/read": types.ReadResourceResult,
    "prompts/get": types.GetPromptResult,
    "completion/complete": types.CompleteResult,
}


class Mcp(Kind[McpConfig]):
    title = "MCP server"
    config_type = McpConfig
    changes_by_itself = True

    def __init__(self, config: McpConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._server = Server(config, placement)

    async def list_tools(self) -> Sequence[ToolSpec]:
        tools, self.notes = await listing.read(await self._server.connection(), self._server.redactor)
        return tools

    async def check(self) -> str:
        roles = Counter(each.role for each in await self.list_tools())
        version = (await self._server.connection()).version
        resources = ", and resources" if roles["resources"] else ""
        return f"It speaks MCP {version}, and has {roles['tool']} tools and {roles['prompt']} prompts{resources}."

    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> Result:
        params = {"name": tool.name, "arguments": arguments}
        host_takes_tasks = TASKS in (context.host.capabilities.get("extensions") or ())
        headers = None
        if mirrored := tool.details.get("headers"):
            headers = inbound.mcp_param_headers({tuple(path): name for name, path in mirrored.items()}, arguments)

        async def work(connection: Connection, call: Call) -> JsonObject:
            if tool.details.get("needs_task") and not connection.modern:
                return await finishing.as_older_task(connection, params, call)
            tasks = host_takes_tasks or context.host.patient
            return await finishing.with_input(connection, "tools/call", params, call, tasks=tasks, headers=headers)

        answer = await self._exchange("tools/call", context, work)
        if answer.get("resultType") != "task":
            return _result(answer)

        async def rest(context: CallContext) -> Result:
            return _result(
                await self._exchange("tools/call", context, lambda to, call: finishing.task_result(to, answer, call))
            )

        return Result([], rest=rest) if host_takes_tasks else await rest(context)

    async def list_resources(self, tool: ToolSpec, context: CallContext) -> Sequence[JsonObject]:
        return await self._listed(tool, "resources")

    async def list_resource_templates(self, tool: ToolSpec, context: CallContext) -> Sequence[JsonObject]:
        return await self._listed(tool, "templates")

    @classmethod
    def claim_on(cls, tool: ToolSpec, uri: str) -> float:
        """A tool may link to a resource that no list names, so every server has some claim."""
        resources, templates = tool.details["resources"], tool.details["templates"]
        if uri in resources or uri in templates:
            return 1
        stems = [len(stem) for each in templates if uri.startswith(stem := each.partition("{")[0])]
        if stems:
            return 0.9 - 0.5 / (1 + max(stems))
        scheme = uri.partition(":")[0] + ":"
        return 0.2 if any(each.startswith(scheme) for each in (*resources, *templates)) else 0.1

    async def read_resource(self, tool: ToolSpec, uri: str, context: CallContext) -> JsonObject:
        return await self._pass_on("resources/read", {"uri": uri}, context)

    async def watch_resource(self, tool: ToolSpec, uri: str, changed: Callable[[], None]) -> None:
        await self._server.watch(uri, changed)

    async def get_prompt(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> JsonObject:
        params = {"name": tool.name.removeprefix(PROMPT), "arguments": arguments}
        return await self._pass_on("prompts/get", params, context)

    async def complete(self, tool: ToolSpec, params: JsonObject, context: CallContext) -> JsonObject:
        if tool.role == "prompt":
            params = params | {"ref": {"type": "ref/prompt", "name": tool.name.removeprefix(PROMPT)}}
        with suppress(Unsupported):
            return await self._pass_on("completion/complete", params, context)
        return await super().complete(tool, params, context)

    async def close(self) -> None:
        await self._server.close()

    async def _listed(self, tool: ToolSpec, what: str) -> list[JsonObject]:
        """The catalogue was read with the source's own credential, so one who has another is shown their own."""
        if self.placement.credential_id:
            try:
                async with asyncio.timeout(self.config.timeout):
                    tool = await listing.resources(await self._server.connection(), self._server.redactor, [])
            except TimeoutError:
                raise ToolError("The server did not list its resources in time.") from None
        return list(tool.details[what].values())

    async def _pass_on(self, method: str, params: JsonObject, context: CallContext) -> JsonObject:
        answer = await self._exchange(method, context, lambda to, call: finishing.with_input(to, method, params, call))
        return {name: each for name, each in answer.items() if name not in ("resultType", "ttlMs", "cacheScope")}

    async def _exchange(self, method: str, context: CallContext, work: Work, *, again: bool = True) -> JsonObject:
        """Do `work` within the time limit, and check that it gave a result of `method`, or a task."""
        server = self._server
        connection = await server.connection()
        seconds = None if context.host.patient else self.config.timeout
        call = Call(context, server.redactor, asyncio.timeout(seconds), seconds)
        try:
            async with call.clock:
                answer = await work(connection, call)
        except TimeoutError:
            raise ToolError(f"The server was silent for {seconds:g} seconds. It may have acted on the call.") from None
        except SessionLost:
            await server.drop(connection)
            if again:
                return await self._exchange(method, context, work, again=False)
            raise
        except Lost as error:
            server.note_health(str(error))
            raise
        finally:
            call.end()
        server.note_health("")
        if answer.get("resultType") != "task" or method != "tools/call":
            _check(method, answer)
        if meta := {name: each for name, each in (answer.pop("_meta", None) or {}).items() if name not in _OWN_META}:
            answer["_meta"] = meta
        return answer


def _check(method: str, answer: JsonObject) -> None:
    try:
        _RESULTS[method].model_validate(answer, by_name=False)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"][:2]))
        raise ToolError(f"The server's answer to {method} is not valid MCP, at '{place}'.") from None


def _result(answer: JsonObject) -> Result:
    content, is_error = answer.get("content") or [], bool(answer.get("isError"))
    return Result(content, is_error, answer.get("structuredContent"), answer.get("_meta"))


KIND = Mcp
