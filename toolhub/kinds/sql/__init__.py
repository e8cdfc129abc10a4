"""The kind `sql`: statements on PostgreSQL, MySQL, MariaDB or SQLite."""

import asyncio
import contextlib
import functools
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from toolhub.contracts import CallContext, JsonObject, Kind, Placement, ServiceFailure, ToolError, ToolSpec
from toolhub.guards.fairness.pacing import paced
from toolhub.guards.fairness.threads import current_lane, using
from toolhub.kinds.sql import statements
from toolhub.kinds.sql.config import SqlConfig
from toolhub.kinds.sql.pool import Pool, TimedOut
from toolhub.kinds.sql.sessions import Disconnected, Session, whole
from toolhub.kinds.sql.statements import Statement
from toolhub.wording import counted, quoted

#: The classes are named and not imported, so that only the drivers in use are loaded.
_SESSIONS = {"sqlite": "sqlite:SqliteSession", "postgres": "postgres:PostgresSession", "mysql": "mysql:MysqlSession"}
_PRODUCTS = {"sqlite": "SQLite", "postgres": "PostgreSQL", "mysql": "MySQL or MariaDB"}
_TRIAL_SECONDS = 3
#: A longer statement is parsed in a thread, since a hundred calls may arrive in one turn of the event loop.
_PARSED_AT_ONCE = 300


class Sql(Kind[SqlConfig]):
    title = "SQL database"
    config_type = SqlConfig

    def __init__(self, config: SqlConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._dialect = config.dialect
        self._session_type: type[Session] = pkgutil.resolve_name(f"{__name__}.{_SESSIONS[self._dialect]}")
        self._pool = Pool(self._session_type, config)
        self._named: dict[str, tuple[Statement, list[tuple[str, Any]]]] = {}

    async def list_tools(self) -> Sequence[ToolSpec]:
        # A database that must not be used is refused now. One that is down may be up for the first call.
        with contextlib.suppress(Disconnected, TimedOut, TimeoutError):
            await asyncio.wait_for(self._read(self._session_type.version), _TRIAL_SECONDS)
        config = self.config
        limits = (
            f"At most {config.max_rows} rows and {config.max_bytes} bytes, within {config.timeout_seconds:g} seconds."
        )
        tools = [
            ToolSpec(
                name=name,
                description=f"{tool.description}\n\n{limits}",
                input_schema=tool.schema_for(tool.parsed(self._dialect)),
                read_only=tool.read_only,
                destructive=not tool.read_only,
                idempotent=tool.read_only,
                open_world=False,
            )
            for name, tool in config.tools.items()
        ]
        if config.describe:
            table = {"type": "string", "description": "A name as list_tables gives it."}
            tools += [
                _reading_tool("list_tables", f"List the database's tables and views. {limits}"),
                _reading_tool("describe_table", "List a table's columns, with their types and keys.", table=table),
            ]
        if config.free_query:
            description = (
                f"Run one read-only {_PRODUCTS[self._dialect]} statement, such as SELECT, WITH or EXPLAIN. "
                f"Answers JSON with columns and rows. {limits}"
            )
            length = statements.MAX_LENGTH
            sql = {"type": "string", "maxLength": length, "description": f"At most {length} characters."}
            tools.append(_reading_tool("run_query", description, sql=sql))
        return tools

    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> str:
        if tool.name in self.config.tools:
            statement, defaults = self._named.get(tool.name) or self._prepare(tool.name)
            values = [arguments.get(name, default) for name, default in defaults]
            # SQLite converts a number for its column by itself, and would divide integers without a fraction.
            if self._dialect != "sqlite":
                values = [whole(each) for each in values]
            if self._dialect == "mysql" and self.config.tools[tool.name].input_schema is None:
                # When MySQL compares a text column with a number it converts the text, so 0 would equal every name.
                named = zip(statement.parameters, values, strict=True)
                values = [each if name in statement.counts else str(each) for name, each in named]
            return await self._pool.run(statement, values)
        if tool.name == "run_query" and self.config.free_query:
            return await self._read(arguments["sql"], free=True)
        if tool.name == "list_tables" and self.config.describe:
            return await self._read(self._session_type.tables)
        if tool.name == "describe_table" and self.config.describe:
            answer = await self._read(self._session_type.columns, table=arguments["table"])
            if not msgspec.json.decode(answer)["rows"]:
                raise ToolError(f"There is no table {quoted(arguments['table'])}. Call list_tables for the names.")
            return answer
        raise ToolError("The source no longer defines this tool. An admin must load its tools again.")

    async def check(self) -> str:
        answer = msgspec.json.decode(await self._read(self._session_type.version))
        connected = f"Connected to {answer['rows'][0][0]}."
        refusals = []
        for name, tool in self.config.tools.items():
            statement = replace(tool.parsed(self._dialect), read_only=True, prepare_only=True, needs_reset=True)
            try:
                await self._pool.run(statement, [None] * len(statement.parameters))
            except ServiceFailure:
                raise
            except ToolError as error:
                refusals.append(f"The tool {quoted(name)} would fail. {error}")
        if refusals:
            raise ToolError("\n".join([connected, *refusals]))
        checked = f" It checked {counted(len(self.config.tools), 'named statement')}, and ran none."
        return connected + checked if self.config.tools else connected

    async def close(self) -> None:
        await self._pool.close()

    def _prepare(self, name: str) -> tuple[Statement, list[tuple[str, Any]]]:
        tool = self.config.tools[name]
        statement = tool.parsed(self._dialect)
        properties = tool.schema_for(statement).get("properties", {})
        self._named[name] = statement, [(each, properties[each].get("default")) for each in statement.parameters]
        return self._named[name]

    async def _read(self, text: str, *, free: bool = False, **values: str) -> str:
        try:
            parse = functools.partial(statements.parse, text, self._dialect, read_only=True, free=free)
            statement = parse() if len(text) < _PARSED_AT_ONCE else await _parsed_in_thread(parse)
        except ValueError as error:
            raise ToolError(str(error)) from None
        if unbound := [name for name in statement.parameters if name not in values]:
            raise ToolError(f"This tool takes no parameters. Write the value of :{unbound[0]} in the statement.")
        return await self._pool.run(statement, [values[name] for name in statement.parameters])


async def _parsed_in_thread(parse: Callable[[], Statement]) -> Statement:
    with using(current_lane, "parsing"):
        return await asyncio.to_thread(paced()(parse))


def _reading_tool(name: str, description: str, **properties: JsonObject) -> ToolSpec:
    return ToolSpec(
        name=name,
        description=description,
        input_schema={"type": "object", "properties": properties, "required": list(properties)},
        read_only=True,
        destructive=False,
        idempotent=True,
        open_world=False,
    )


KIND = Sql
