"""Keeps each source open for each tenant that uses it, and closes it when it is no longer wanted."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.db import Error as DatabaseError
from django.db.models.functions import Now
from pydantic import ValidationError

from toolhub.calls import excerpts
from toolhub.calls.bus import Bus
from toolhub.calls.database import DatabaseLane
from toolhub.calls.snapshots import SourceSnapshot, TenantSnapshot
from toolhub.contracts import Kind, Overseer, Placement, ToolError, ToolSpec
from toolhub.guards import encryption, references
from toolhub.guards.masking import Redactor
from toolhub.kinds import get_kind
from toolhub.models import SandboxRoot, Source

#: Where this process hears `(source, tools)` from an open source whose tools changed.
NEW_TOOLS = "source tools"
_MAX_PROBLEM = 3000
logger = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class OpenSource:
    kind: Kind[Any]
    redactor: Redactor
    revision: int
    calls: int = 0
    used_at: float = 0
    retired: bool = False


@dataclass
class _Overseer(Overseer):
    bus: Bus
    database: DatabaseLane
    source: SourceSnapshot
    tenant_id: int
    _storing: set[asyncio.Task[None]] = field(default_factory=set)
    _in_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def foreign_roots(self) -> Sequence[Path]:
        def read() -> list[Path]:
            roots = [(root.tenant_id, root.as_root()) for root in SandboxRoot.objects.all()]
            own = {root.path for tenant_id, root in roots if tenant_id == self.tenant_id}
            return [root.path for _, root in roots if not root.managed and root.path not in own]

        return await self.database.run(read)

    def note_health(self, problem: str) -> None:
        task = asyncio.create_task(self._store_health(problem))
        self._storing.add(task)
        task.add_done_callback(self._storing.discard)

    async def _store_health(self, problem: str) -> None:
        async with self._in_turn:
            with contextlib.suppress(DatabaseError):
                await self.database.run(store_health, self.source, problem)

    def note_tools(self, tools: Sequence[ToolSpec]) -> None:
        self.bus.deliver(NEW_TOOLS, (self.source, tools))


def store_health(source: SourceSnapshot, problem: str) -> None:
    row = Source.objects.filter(pk=source.id, revision=source.revision)
    row.update(problem=excerpts.of_text(problem, _MAX_PROBLEM), checked_at=Now())


def open_source(source: SourceSnapshot, tenant_id: int | None, overseer: Overseer | None = None) -> OpenSource:
    kind = get_kind(source.kind)
    secrets: Mapping[str, str] = {name: encryption.decrypt(each) for name, each in source.secrets.items()}
    try:
        config = kind.config_type.model_validate(references.expand(kind.config_type, source.config, secrets))
    except ValidationError:
        raise ToolError(f"The settings of the source '{source.name}' are not valid. An admin must mend them.") from None
    placement = Placement(
        source_name=source.name,
        source_id=source.id,
        tenant_id=tenant_id,
        secrets=tuple(secrets.values()),
        overseer=overseer or Overseer(),
    )
    return OpenSource(kind(config, placement), Redactor(secrets.values()), source.revision)


class OpenSources:
    def __init__(self, bus: Bus, database: DatabaseLane) -> None:
        self._bus = bus
        self._database = database
        self._by_tenant: dict[int, dict[int, OpenSource]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def acquire(self, tenant_id: int, source: SourceSnapshot, user_id: int | None = None) -> OpenSource:
        """The open source, which stays open until the matching `release`."""
        sources = self._by_tenant.setdefault(tenant_id, {})
        opened = sources.get(source.id)
        if opened is None or opened.revision != source.revision:
            if opened is not None:
                self._retire(sources.pop(source.id))
            overseer = _Overseer(self._bus, self._database, source, tenant_id)
            opened = sources[source.id] = open_source(source, tenant_id, overseer)
        opened.calls += 1
        return opened

    def release(self, opened: OpenSource, now: float) -> None:
        opened.calls -= 1
        opened.used_at = now
        if opened.retired:
            self._retire(opened)

    def holds_resources(self, tenant_id: int) -> bool:
        return any(not each.kind.built_in for each in self._by_tenant.get(tenant_id, {}).values())

    def keep_only(self, tenant_id: int, tenant: TenantSnapshot | None) -> None:
        """Close what a tenant that has changed can no longer reach."""
        offers = tenant.offers.values() if tenant and not tenant.suspended else ()
        wanted = {(each.source.id, each.source.revision) for each in offers if each.enabled and each.source.enabled}
        sources = self._by_tenant.get(tenant_id, {})
        for source_id in [id_ for id_, opened in sources.items() if (id_, opened.revision) not in wanted]:
            self._retire(sources.pop(source_id))

    def close_idle(self) -> None:
        now = time.monotonic()
        for tenant_id, sources in list(self._by_tenant.items()):
            for source_id, opened in list(sources.items()):
                if not opened.calls and now - opened.used_at > opened.kind.idle_seconds:
                    self._retire(sources.pop(source_id))
            if not sources:
                del self._by_tenant[tenant_id]

    async def close(self) -> None:
        for tenant_id in self._by_tenant:
            self.keep_only(tenant_id, None)
        await asyncio.gather(*self._closing)

    def _retire(self, opened: OpenSource) -> None:
        opened.retired = True
        if not opened.calls:
            task = asyncio.create_task(_close(opened))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)


async def _close(opened: OpenSource) -> None:
    try:
        await opened.kind.close()
    except Exception as error:
        name = opened.kind.placement.source_name
        logger.error("Closing the source %s failed: %s", name, opened.redactor.text(repr(error)))
