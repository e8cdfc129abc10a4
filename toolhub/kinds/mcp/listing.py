"""Reads what a server offers, as entries of the catalogue."""

import re
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import Any

import mcp_types as types
from mcp.shared import inbound
from pydantic import BaseModel, ValidationError

from toolhub.contracts import PROMPT, JsonObject, OverBudget, ToolError, ToolSpec
from toolhub.guards.compute.pool import TemporaryPool
from toolhub.guards.compute.schemas import compile_if_cheap, require_valid
from toolhub.guards.secrets.masking import Redactor
from toolhub.kinds.mcp.connection import McpConnection
from toolhub.kinds.mcp.failures import Unsupported
from toolhub.wording import quoted

RESOURCES = "resources:all"
#: This limit applies to each list.
MAX_ENTRIES = 10_000
_NAME = re.compile(r"[^\0]{1,190}")


async def read(connection: McpConnection, redactor: Redactor) -> tuple[list[ToolSpec], list[str]]:
    """Return the entries, and notes on what was left out."""
    notes: list[str] = []
    entries = partial(_entries, connection, redactor, notes)
    specs: dict[str, ToolSpec] = {}
    tools = (_tool(each, connection.modern) for each in await entries("tools/list", "tools", types.Tool))
    prompts = (_prompt(each) for each in await entries("prompts/list", "prompts", types.Prompt))
    # Tools are also listed where no hub runs. The pool starts no process unless a schema needs one.
    with closing(TemporaryPool()) as pool:
        for spec in chain(tools, prompts):
            await connection.share.turn()
            taken = spec.name in specs or spec.name == RESOURCES
            if problem := "its name is taken" if taken else await _problem(spec, connection, pool):
                notes.append(f"{quoted(spec.name)} was left out, because {problem}.")
            else:
                specs[spec.name] = spec
    if "resources" in connection.capabilities:
        specs[RESOURCES] = await resources(connection, redactor, notes)
    return list(specs.values()), notes


async def _entries(
    connection: McpConnection, redactor: Redactor, notes: list[str], method: str, field: str, form: type[BaseModel]
) -> list[JsonObject]:
    listed = await _pages(connection, method, field) if method.partition("/")[0] in connection.capabilities else []
    if len(listed) > MAX_ENTRIES:
        notes.append(f"Only the first {MAX_ENTRIES:,} of {field} were taken.")
    kept = []
    for entry in listed[:MAX_ENTRIES]:
        await connection.share.turn()
        each = redactor.json(entry)
        try:
            form.model_validate(each, by_name=False)
            kept.append({name: value for name, value in each.items() if value is not None})
        except ValidationError:
            notes.append(f"An entry of {field} was left out, because MCP does not allow its form.")
    return kept


async def _pages(connection: McpConnection, method: str, field: str) -> list[Any]:
    listed: list[Any] = []
    cursors: set[str] = set()
    params: JsonObject = {}
    with suppress(Unsupported):
        while len(listed) <= MAX_ENTRIES:
            page = await connection.request(method, params)
            if not isinstance(page.get(field), list):
                raise ToolError(f"The server's answer to {method} holds no list.")
            listed += page[field]
            cursor = page.get("nextCursor")
            # Older servers may end a list with an empty cursor. From 2026-07-28 it is one like any other.
            if not isinstance(cursor, str) or not (cursor or connection.modern) or cursor in cursors:
                break
            cursors.add(cursor)
            params = {"cursor": cursor}
    return listed


async def _problem(spec: ToolSpec, connection: McpConnection, pool: TemporaryPool) -> str:
    if not _NAME.fullmatch(spec.name):
        return "its name is empty or too long"
    try:
        if not compile_if_cheap(spec.input_schema):
            await pool.run(require_valid, spec.input_schema)
    except OverBudget:
        return "its input schema takes too much time or memory to compile"
    except (ToolError, ValueError):
        return "its input schema is not valid JSON Schema"
    if connection.modern and connection.has_headers and inbound.find_invalid_x_mcp_header(spec.input_schema):
        return "its input schema has an x-mcp-header that MCP does not allow"
    return ""


def _tool(tool: JsonObject, modern: bool) -> ToolSpec:
    marks, schema = tool.get("annotations", {}), tool["inputSchema"]
    tasks = None if modern else tool.get("execution", {}).get("taskSupport")
    mirrored = {} if inbound.find_invalid_x_mcp_header(schema) else inbound.x_mcp_header_map(schema)
    return ToolSpec(
        name=tool["name"],
        title=tool.get("title", ""),
        description=tool.get("description", ""),
        input_schema=schema,
        read_only=marks.get("readOnlyHint") is True,
        read_only_is_hint=True,
        destructive=marks.get("destructiveHint") is not False,
        idempotent=marks.get("idempotentHint") is True,
        open_world=marks.get("openWorldHint") is not False,
        slow=tasks in ("optional", "required"),
        asks=True,
        extras={name: tool[name] for name in ("outputSchema", "icons", "annotations", "_meta") if name in tool},
        details=({"needs_task": True} if tasks == "required" else {})
        | ({"headers": {header: list(path) for path, header in mirrored.items()}} if mirrored else {}),
    )


def _prompt(prompt: JsonObject) -> ToolSpec:
    return ToolSpec(
        name=PROMPT + prompt["name"],
        role="prompt",
        title=prompt.get("title", ""),
        description=prompt.get("description", ""),
        input_schema={
            "type": "object",
            "properties": {each["name"]: {"type": "string"} for each in prompt.get("arguments", ())},
        },
        read_only=True,
        asks=True,
        extras={name: prompt[name] for name in ("arguments", "icons", "_meta") if name in prompt},
    )


async def resources(connection: McpConnection, redactor: Redactor, notes: list[str]) -> ToolSpec:
    """Return the one catalogue entry that stands for all of a server's resources."""
    entries = partial(_entries, connection, redactor, notes)
    listed = await entries("resources/list", "resources", types.Resource)
    templates = await entries("resources/templates/list", "resourceTemplates", types.ResourceTemplate)
    return ToolSpec(
        name=RESOURCES,
        role="resources",
        description="List and read the server's resources.",
        input_schema={"type": "object"},
        read_only=True,
        lists_resources=True,
        reads_resources=True,
        asks=True,
        details={
            "resources": {each["uri"]: each for each in listed},
            "templates": {each["uriTemplate"]: each for each in templates},
        },
    )
