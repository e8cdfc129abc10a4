"""What a call needs to know of a tenant, read once from the database and never changed."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Prefetch, Q

from toolhub.calls.arguments import ArgumentRules
from toolhub.calls.declarations import declaration
from toolhub.calls.limits import Rate
from toolhub.contracts import JsonObject, Root, ToolSpec
from toolhub.models import Credential, Grant, Source, Tenant, Tool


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
    """One tool, on the terms of one tenant's grant. Its costly parts are made on first use."""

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
        return msgspec.json.encode(
            declaration(
                self.spec,
                name=self.name,
                description=self.description,
                hidden=self.fixed_arguments,
                slow=self.makes_jobs,
            )
        )

    @functools.cached_property
    def mirrors_arguments(self) -> bool:
        """Whether the declaration asks hosts to repeat some arguments as HTTP headers."""
        return b'"x-mcp-header"' in self.declaration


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


def load_tenant(tenant_id: int) -> TenantSnapshot | None:
    """None for a tenant that was deleted."""
    tenant = Tenant.objects.filter(pk=tenant_id, deleted_at=None).first()
    if tenant is None:
        return None
    sources = Source.objects.prefetch_related("secrets")
    grants = tenant.grants.select_related("tool").prefetch_related(Prefetch("tool__source", sources))
    snapshots: dict[int, SourceSnapshot] = {}
    offers: dict[str, Offer] = {}
    for grant in grants.order_by("tool__source_id", "tool_id"):
        source = grant.tool.source
        if source.pk not in snapshots:
            snapshots[source.pk] = source_snapshot(source, tenant)
        offer = _offer(grant, snapshots[source.pk], tenant.approval)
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
        tenant=(tenant.pk, tenant.slug) if tenant else (0, ""),
    )


def _offer(grant: Grant, source: SourceSnapshot, approval: Sequence[str]) -> Offer:
    tool, spec = grant.tool, grant.tool.spec
    path = f"{source.name}/{tool.name}"
    return Offer(
        name=grant.name or tool.public_name,
        path=path,
        tool_id=tool.pk,
        source=source,
        spec=spec,
        state=tool.state,
        enabled=grant.enabled,
        read_only=tool.read_only,
        description=grant.description or spec.description,
        rate=Rate.parse(grant.rate_limit) if grant.rate_limit else None,
        fixed_arguments=grant.fixed_arguments,
        slow=grant.slow,
        approval=spec.role == "tool" and (grant.approval or any(fnmatchcase(path, each) for each in approval)),
        pinned=grant.pinned,
        examples=grant.examples,
    )
