"""What a call needs to know of a tenant, read once from the database and never changed."""

import functools
import hashlib
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Q, TextField
from django.db.models.functions import Cast

from toolhub.calls.arguments import ArgumentRules
from toolhub.calls.declarations import declaration
from toolhub.calls.limits import Rate
from toolhub.contracts import JsonObject, Root, ToolSpec
from toolhub.models import Credential, Source, Tenant, Tool

_MIRRORED = b'"x-mcp-header"'


@dataclass(frozen=True, slots=True)
class CredentialSnapshot:
    id: int
    ciphertext: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class SourceSnapshot:
    id: int
    name: str
    kind: str
    revision: int
    enabled: bool
    config: JsonObject
    #: Still encrypted; they are opened with the source.
    secrets: Mapping[str, str] = field(repr=False)
    whose: str = ""
    signs_in: bool = False
    #: The source's own sign-in. It loads the tools, and serves calls only where `whose` is "platform".
    own: CredentialSnapshot | None = None
    #: Those of one tenant: its members' by user id, and its own under None.
    credentials: Mapping[int | None, CredentialSnapshot] = field(default_factory=dict)
    #: The id and slug of that tenant, for links.
    tenant: tuple[int, str] = (0, "")

    def credential_of(self, user_id: int | None) -> CredentialSnapshot | None:
        """The only one that this caller may use."""
        if self.whose == "member":
            return None if user_id is None else self.credentials.get(user_id)
        return self.credentials.get(None) if self.whose == "tenant" else self.own

    def link(self, whose: str) -> str:
        """Where such a credential is added. Spelt out, because a process that serves only MCP loads no URLs."""
        paths = {"member": f"me/t/{self.tenant[1]}", "tenant": f"admin/toolhub/tenant/{self.tenant[0]}"}
        return f"{settings.TOOLHUB_PUBLIC_URL}/{paths.get(whose, f'admin/toolhub/source/{self.id}')}/credentials/"


@dataclass(frozen=True, kw_only=True, eq=False)
class Offer:
    """One tool, on the terms of a grant. Its costly parts are made on first use."""

    name: str
    #: `source/tool`.
    path: str
    tool_id: int
    source: SourceSnapshot
    spec: ToolSpec
    state: str
    enabled: bool
    read_only: bool
    description: str
    rate: Rate | None = None
    fixed_arguments: Mapping[str, Any] = field(default_factory=dict)
    #: The grant makes every call a job. The tool's own `spec.slow` lets its kind decide.
    slow: bool = False
    approval: bool = False
    pinned: bool = False
    examples: Sequence[str] = ()

    @property
    def makes_jobs(self) -> bool:
        return self.slow or self.approval or self.spec.slow

    @functools.cached_property
    def rules(self) -> ArgumentRules:
        return ArgumentRules(self.spec.input_schema, self.fixed_arguments)

    @functools.cached_property
    def declaration(self) -> bytes:
        declared = declaration(
            self.spec, name=self.name, description=self.description, hidden=self.fixed_arguments, slow=self.makes_jobs
        )
        return msgspec.json.encode(declared)

    @functools.cached_property
    def raw_declaration(self) -> msgspec.Raw:
        return msgspec.Raw(self.declaration)

    @functools.cached_property
    def mirrors_arguments(self) -> bool:
        """Whether the declaration asks hosts to repeat some arguments as HTTP headers."""
        # The event loop asks this, so the declaration is made only when it could say so.
        return _MIRRORED in msgspec.json.encode(self.spec.input_schema) and _MIRRORED in self.declaration


@dataclass(frozen=True, kw_only=True, eq=False)
class TenantSnapshot:
    id: int
    slug: str
    name: str
    version: int
    instructions: str
    suspended: bool
    rate: Rate
    daily_quota: int | None
    tool_mode: str
    notice_tool: str
    notice_arguments: JsonObject
    roots: Sequence[Root]
    #: Every grant, usable or not, by the name that hosts see. `access` says which a caller may use.
    offers: Mapping[str, Offer]
    #: Values derived from this snapshot, which end with it.
    derived: dict[Any, Any] = field(default_factory=dict)

    # These spare a request the walk over thousands of tools.

    @functools.cached_property
    def by_path(self) -> Mapping[str, Offer]:
        return {each.path: each for each in self.offers.values()}

    @functools.cached_property
    def prompts(self) -> Sequence[Offer]:
        return [each for each in self.offers.values() if each.spec.role == "prompt"]

    @functools.cached_property
    def with_resources(self) -> Sequence[Offer]:
        return [each for each in self.offers.values() if each.spec.lists_resources or each.spec.reads_resources]


class _Config(dict[str, Any]):
    """Unlike a plain dict, it can be held weakly."""


#: By source and revision. Settings may run to megabytes, so they are read and kept once for all tenants.
_configs: weakref.WeakValueDictionary[tuple[int, int], _Config] = weakref.WeakValueDictionary()
#: By a digest of all that each is made from. Tenants that have a tool on the very same terms share one object.
_offers: weakref.WeakValueDictionary[bytes, Offer] = weakref.WeakValueDictionary()
_COLUMNS = (
    *("tool_id", "tool__source_id", "tool__name", "tool__public_name", "tool__state", "tool__read_only"),
    *("enabled", "name", "description", "rate_limit", "slow", "approval", "pinned"),
)
_JSON_COLUMNS = {
    "accepted": "tool__definition",
    "proposed": "tool__proposed",
    "fixed": "fixed_arguments",
    "asked": "examples",
}


def offers_in_memory() -> int:
    return len(_offers)


def load_tenant(tenant_id: int) -> TenantSnapshot | None:
    """None for a tenant that was deleted."""
    tenant = Tenant.objects.filter(pk=tenant_id, deleted_at=None).first()
    if tenant is None:
        return None
    # JSON stays text until an offer has to be made from it.
    grants = tenant.grants.annotate(**{name: Cast(path, TextField()) for name, path in _JSON_COLUMNS.items()})
    rows = list(grants.order_by("tool__source_id", "tool_id").values_list(*_COLUMNS, *_JSON_COLUMNS, named=True))
    snapshots = _source_snapshots({row.tool__source_id for row in rows}, tenant)
    digests = {pk: _digest((replace(each, config={}), tenant.approval)) for pk, each in snapshots.items()}
    offers: dict[str, Offer] = {}
    # A source may have been deleted between the two reads.
    for row in (each for each in rows if each.tool__source_id in snapshots):
        content = _digest((digests[row.tool__source_id], *row))
        offer = _offers.get(content) or _offers.setdefault(
            content, _offer(row, snapshots[row.tool__source_id], tenant.approval)
        )
        # A tool that is gone no longer holds its name against another.
        if offer.state != Tool.State.GONE or offer.name not in offers:
            offers[offer.name] = offer
    return TenantSnapshot(
        id=tenant.pk,
        slug=tenant.slug,
        name=tenant.name,
        version=tenant.version,
        instructions=tenant.instructions,
        suspended=tenant.suspended,
        rate=Rate.parse(tenant.rate_limit),
        daily_quota=tenant.daily_quota,
        tool_mode=tenant.tool_mode,
        notice_tool=tenant.notice_tool,
        notice_arguments=tenant.notice_arguments,
        roots=tuple(root.as_root() for root in tenant.roots.all()),
        offers=offers,
    )


def source_snapshot(source: Source, tenant: Tenant | None = None) -> SourceSnapshot:
    own = None
    credentials: dict[int | None, CredentialSnapshot] = {}
    if source.whose:
        rows = Credential.objects.filter(Q(tenant=None) | Q(tenant=tenant), source=source)
        for pk, ciphertext, tenant_id, user_id in rows.values_list("pk", "ciphertext", "tenant", "membership__user"):
            if tenant_id is None:
                own = CredentialSnapshot(pk, ciphertext)
            else:
                credentials[user_id] = CredentialSnapshot(pk, ciphertext)
    return SourceSnapshot(
        id=source.pk,
        name=source.name,
        kind=source.kind,
        revision=source.revision,
        enabled=source.enabled,
        config=source.config,
        secrets={secret.name: secret.ciphertext for secret in source.secrets.all()},
        whose=source.whose,
        signs_in=source.signs_in,
        own=own,
        credentials=credentials,
        tenant=(tenant.pk, tenant.slug) if tenant and source.whose else (0, ""),
    )


def _source_snapshots(ids: set[int], tenant: Tenant) -> dict[int, SourceSnapshot]:
    """Read again if one changed meanwhile, or the secrets of one revision could go to the address of another."""
    sources = Source.objects.filter(pk__in=ids)
    while True:
        read = sources.defer("config").prefetch_related("secrets")
        snapshots = {each.pk: source_snapshot(_with_config(each), tenant) for each in read}
        if dict(sources.values_list("pk", "revision")) == {pk: each.revision for pk, each in snapshots.items()}:
            return snapshots


def _with_config(source: Source) -> Source:
    """With empty settings, if its revision has passed."""
    revision = (source.pk, source.revision)
    if (config := _configs.get(revision)) is None:
        for stored in Source.objects.filter(pk=source.pk, revision=source.revision).values_list("config", flat=True):
            config = _configs[revision] = _Config(stored)
    source.config = {} if config is None else config
    return source


def _digest(content: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(content)).digest()


def _offer(row: Any, source: SourceSnapshot, approval: Sequence[str]) -> Offer:
    spec = Tool(definition=msgspec.json.decode(row.accepted or row.proposed)).spec
    path = f"{source.name}/{row.tool__name}"
    return Offer(
        name=row.name or row.tool__public_name,
        path=path,
        tool_id=row.tool_id,
        source=source,
        spec=spec,
        state=row.tool__state,
        enabled=row.enabled,
        read_only=row.tool__read_only,
        description=row.description or spec.description,
        rate=Rate.parse(row.rate_limit) if row.rate_limit else None,
        fixed_arguments=msgspec.json.decode(row.fixed),
        slow=row.slow,
        approval=spec.role == "tool" and (row.approval or any(fnmatchcase(path, each) for each in approval)),
        pinned=row.pinned,
        examples=msgspec.json.decode(row.asked),
    )
