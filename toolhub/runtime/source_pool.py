"""Keeps each source open for each tenant and credential that uses it, and closes it when it is no longer needed."""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from django.db import Error as DatabaseError
from django.db.models.functions import Now
from pydantic import ValidationError

from toolhub.contracts import Config, Kind, Placement, SourceEvents, ToolError, ToolSpec
from toolhub.guards.secrets import encryption, references
from toolhub.guards.secrets.masking import Redactor
from toolhub.kinds import get_kind
from toolhub.models import SandboxRoot, Source
from toolhub.runtime.bus import Bus
from toolhub.runtime.database import DatabaseExecutor
from toolhub.runtime.log import excerpts
from toolhub.runtime.snapshots import CredentialSnapshot, SourceSnapshot, TenantSnapshot

#: An open source whose tools changed sends `(source, tools)` to this topic, within this process.
NEW_TOOLS = "source tools"
_MAX_PROBLEM = 3000
#: A key is a source's id or, where the source needs a credential, that id and the credential's.
_Key = int | tuple[int, int]
_ConfigCache = MutableMapping[object, Config]
logger = logging.getLogger(__name__)


class _Settings(NamedTuple):
    config: Config
    #: The decrypted secrets that are in `config`, by name.
    secrets: dict[str, str]


@dataclass(slots=True, eq=False)
class OpenSource:
    kind: Kind[Any]
    redactor: Redactor
    revision: int
    calls: int = 0
    used_at: float = 0
    retired: bool = False


@dataclass
class _SharedEvents(SourceEvents):
    bus: Bus
    database: DatabaseExecutor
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


class _PersonalEvents(_SharedEvents):
    """Ignores a personal connection's events. They say nothing about the source, and are not for others to see."""

    def note_health(self, problem: str) -> None:
        pass

    def note_tools(self, tools: Sequence[ToolSpec]) -> None:
        pass


def store_health(source: SourceSnapshot, problem: str) -> None:
    row = Source.objects.filter(pk=source.id, revision=source.revision)
    row.update(problem=excerpts.of_text(problem, _MAX_PROBLEM), checked_at=Now())


def open_source(
    source: SourceSnapshot,
    tenant_id: int | None,
    events: SourceEvents | None = None,
    personal: CredentialSnapshot | None = None,
    settings: _Settings | None = None,
) -> OpenSource:
    """Open a source with a tenant's or member's `personal` credential, or else with its own."""
    kind = get_kind(source.kind)
    config, secrets = settings or _read_settings(source, personal, {})
    token = None
    if source.signs_in:
        from toolhub.runtime.stored_tokens import StoredToken

        token = StoredToken(personal or source.own, config, source.name, source.link(source.whose if personal else ""))
    placement = Placement(
        source_name=source.name,
        source_id=source.id,
        tenant_id=tenant_id,
        credential_id=personal.id if personal else None,
        token=token,
        secrets=tuple(secrets.values()),
        events=events or SourceEvents(),
    )
    opened = OpenSource(kind(config, placement), Redactor(secrets.values()), source.revision)
    if token:

        def hide_tokens() -> None:
            opened.redactor = Redactor([*secrets.values(), *token.recent])

        token.on_change = hide_tokens
        hide_tokens()
    return opened


def config_of(source: SourceSnapshot) -> Config:
    """Return a source's settings with its own secrets. Unlike opening the source, this needs no event loop."""
    return _read_settings(source, None, {}).config


def _read_settings(source: SourceSnapshot, personal: CredentialSnapshot | None, configs: _ConfigCache) -> _Settings:
    config_type = get_kind(source.kind).config_type
    secrets = {name: encryption.decrypt(each) for name, each in source.secrets.items()}
    if personal and not source.signs_in:
        values = msgspec.json.decode(encryption.decrypt(personal.ciphertext))
        secrets |= {name: values.get(name, "") for name in references.personal_in(config_type, source.config)}
    content = (source.kind, source.id, source.revision, *source.secrets.values(), personal)
    if (config := configs.get(content)) is None:
        try:
            config = config_type.model_validate(references.expand(config_type, source.config, secrets))
        except ValidationError:
            problem = f"The settings of the source '{source.name}' are not valid. An admin must fix them."
            if personal:
                problem = f"The credential for the source '{source.name}' does not fit its settings. "
                problem += f"Set it again at {source.link(source.whose)}"
            raise ToolError(problem) from None
        configs[content] = config
    return _Settings(config, secrets)


def _lacking(source: SourceSnapshot, user_id: int | None) -> ToolError:
    needs, link = f"The source '{source.name}' needs", source.link(source.whose)
    do = "sign in" if source.signs_in else "add it"
    if source.whose != "member":
        what = "this tenant's own credential" if source.whose == "tenant" else "a credential"
        return ToolError(f"{needs} {what}. An admin can {do} at {link}")
    if user_id is None:
        return ToolError(
            f"{needs} a member's own credential, and this caller is no member. "
            f"Sign in from the host, or use a key of your own. A member can {do} at {link}"
        )
    return ToolError(f"{needs} your own credential. You can {do} at {link} and then try again.")


def _keys_of(source: SourceSnapshot) -> list[_Key]:
    if not source.whose:
        return [source.id]
    return [(source.id, each.id) for each in (source.own, *source.credentials.values()) if each]


class SourcePool:
    def __init__(self, bus: Bus, database: DatabaseExecutor) -> None:
        self._bus = bus
        self._database = database
        self._by_tenant: dict[int, dict[_Key, OpenSource]] = {}
        #: Settings are frozen and may be large, so all who have a source open with the same ones share them.
        self._configs: _ConfigCache = weakref.WeakValueDictionary()
        self._closing: set[asyncio.Task[None]] = set()

    async def acquire(self, tenant_id: int, source: SourceSnapshot, user_id: int | None = None) -> OpenSource:
        """Return the source, opened with this caller's credential. It stays open until the matching `release`."""
        key: _Key = source.id
        personal = None
        if source.whose:
            credential = source.credential_of(user_id)
            if credential is None:
                raise _lacking(source, user_id)
            key, personal = (source.id, credential.id), None if credential is source.own else credential
        opened = self._by_tenant.get(tenant_id, {}).get(key)
        if opened is None or opened.revision != source.revision:
            opened = await self._open(tenant_id, key, source, personal)
        opened.calls += 1
        return opened

    async def _open(
        self, tenant_id: int, key: _Key, source: SourceSnapshot, personal: CredentialSnapshot | None
    ) -> OpenSource:
        # Importing a kind, and validating settings with thousands of tools, are too slow for the event loop.
        settings = await asyncio.to_thread(_read_settings, source, personal, self._configs)
        sources = self._by_tenant.setdefault(tenant_id, {})
        # Another call may have opened it meanwhile.
        if key in sources and sources[key].revision != source.revision:
            self._retire(sources.pop(key))
        if key not in sources:
            events = (_PersonalEvents if personal else _SharedEvents)(self._bus, self._database, source, tenant_id)
            sources[key] = open_source(source, tenant_id, events, personal, settings)
        return sources[key]

    def release(self, opened: OpenSource, now: float) -> None:
        opened.calls -= 1
        opened.used_at = now
        if opened.retired:
            self._retire(opened)

    def holds_resources(self, tenant_id: int) -> bool:
        return any(not each.kind.built_in for each in self._by_tenant.get(tenant_id, {}).values())

    def keep_only(self, tenant_id: int, tenant: TenantSnapshot | None) -> None:
        """Close the sources that a tenant can no longer reach after a change."""
        tools = tenant.tools.values() if tenant and not tenant.suspended else ()
        usable = {each.source.id: each.source for each in tools if each.enabled and each.source.enabled}
        wanted = {(key, source.revision) for source in usable.values() for key in _keys_of(source)}
        sources = self._by_tenant.get(tenant_id, {})
        for key in [key for key, opened in sources.items() if (key, opened.revision) not in wanted]:
            self._retire(sources.pop(key))

    def close_idle(self) -> None:
        now = time.monotonic()
        for tenant_id, sources in list(self._by_tenant.items()):
            for key, opened in list(sources.items()):
                if not opened.calls and now - opened.used_at > opened.kind.idle_seconds:
                    self._retire(sources.pop(key))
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
