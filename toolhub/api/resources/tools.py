"""The tools that sources yield, and the kinds of source."""

from typing import Annotated, Literal

from django.db.models import Q
from pydantic import Field

from toolhub.api.operations import operation
from toolhub.api.resources.sources import find_source
from toolhub.api.shapes import ListPage, Output, Paging, filtered, one, page
from toolhub.contracts import JsonObject
from toolhub.kinds import get_kind
from toolhub.models import Source, Tenant, Tool
from toolhub.services.actors import Actor
from toolhub.services.changes import changing
from toolhub.services.errors import Invalid
from toolhub.services.inputs.fields import Label, Pattern
from toolhub.services.inputs.parsing import Input, PlainSchema
from toolhub.services.inputs.schemas import source_models
from toolhub.services.sources import catalogue
from toolhub.services.sources.ownership import manages
from toolhub.services.sources.tool_digests import digest_of, require_unchanged
from toolhub.wording import did_you_mean, quoted

State = Literal["active", "held", "gone"]


class ToolOut(Output):
    id: int
    source: str
    tenant: str | None
    """The tenant that owns the source; null for the platform."""
    name: str
    public_name: str
    """With the source's prefix."""
    description: str
    state: State
    """A held tool waits to be accepted. One that is gone is no longer at its source."""
    read_only: bool
    """Whether Toolhub relies on the tool changing nothing."""


class ToolDetail(ToolOut):
    definition: JsonObject | None
    """As it was accepted, with its `input_schema`."""
    proposed: JsonObject | None
    """The definition that waits to be accepted."""
    digest: str | None
    """Of both. Send it back in `digests`, to accept or confirm only what you have read."""


class ToolFilter(Paging):
    source: Label = ""
    state: State | None = None
    search: Label = ""
    """Part of a name or a description."""


class ToolNames(Input):
    tools: Annotated[list[Pattern], Field(max_length=5000)]
    """Names at the source, without any prefix."""
    digests: dict[Pattern, Label] = {}
    """By name, the `digest` that a tool must still have. If one differs, nothing changes."""


class Confirmation(ToolNames):
    confirmed: bool = True
    """False takes a confirmation back."""


class KindOut(Output):
    name: str
    title: str
    settings_schema: JsonObject


class Kinds(Output):
    kinds: list[KindOut]


@operation("GET", "tools/")
def list_tools(actor: Actor, query: ToolFilter) -> ListPage[ToolOut]:
    """List the tools that can be granted as `source/name`. A tenant's key sees those of its tenant."""
    rows = Tool.objects.select_related("source__tenant").defer("definition", "proposed", "source__config")
    rows = rows.filter(Q(public_name__icontains=query.search) | Q(description__icontains=query.search))
    rows = filtered(rows, query, source="source__name", state="state")
    return page(actor, rows, query, lambda tool: ToolOut.of(tool, **_origin(tool)))


@operation("GET", "tools/<int:id>/")
def get_tool(actor: Actor, id: int) -> ToolDetail:
    """Read a tool's definition and, if it is held, what the source now proposes."""
    tool = one(actor, Tool.objects.select_related("source__tenant"), pk=id)
    proposed = tool.proposed if actor.platform or tool.source.tenant_id else None
    digest = digest_of([tool]) if manages(actor, tool.source) else None
    definitions = {"definition": _public(tool.definition), "proposed": _public(proposed)}
    return ToolDetail.of(tool, digest=digest, **definitions, **_origin(tool))


@operation("POST", "sources/<source>/accept/", either_owner=True)
def accept_tools(actor: Actor, tenant: Tenant | None, source: str, body: ToolNames) -> None:
    """Accept the held definitions of a source's tools, so that tenants can use them."""
    found = find_source(actor, tenant, source)
    with changing(actor):
        catalogue.accept_tools(actor, found, _ids(found, body))


@operation("POST", "sources/<source>/confirm-read-only/", either_owner=True)
def confirm_read_only_tools(actor: Actor, tenant: Tenant | None, source: str, body: Confirmation) -> None:
    """Rely on a source's claim that these tools change nothing, which opens them to read-only keys."""
    found = find_source(actor, tenant, source)
    with changing(actor):
        catalogue.confirm_read_only(actor, found, _ids(found, body), confirmed=body.confirmed)


@operation("GET", "kinds/")
def list_kinds(actor: Actor) -> Kinds:
    """List the kinds of source, each with the JSON Schema of its settings."""
    return Kinds(
        kinds=[
            KindOut(
                name=name,
                title=get_kind(name).title,
                settings_schema=model.model_json_schema(schema_generator=PlainSchema),
            )
            for name, model in source_models().items()
        ]
    )


def _origin(tool: Tool) -> JsonObject:
    return {"source": tool.source.name, "tenant": tool.source.tenant and tool.source.tenant.slug}


def _public(definition: JsonObject | None) -> JsonObject | None:
    """Return a definition without its details, which repeat the source's settings."""
    return definition and {name: value for name, value in definition.items() if name != "details"}


def _ids(source: Source, names: ToolNames) -> list[int]:
    known = dict(source.tools.values_list("name", "pk"))
    for index, name in enumerate(names.tools):
        if name not in known:
            raise Invalid(f"The source has no tool {quoted(name)}.{did_you_mean(name, known)}", "tools", index)
    for name, digest in names.digests.items():
        require_unchanged(source.tools.filter(name=name), digest, "digests", name)
    return [known[name] for name in names.tools]
