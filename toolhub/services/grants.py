"""Offers tools to tenants, sets the terms, and withdraws them."""

import fnmatch
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from django.db.models import Count, Q, QuerySet, Value
from django.db.models.functions import Coalesce, NullIf

from toolhub.calls.arguments import compile_schema, mend
from toolhub.calls.shapes import Shape
from toolhub.contracts import JsonObject, ToolError
from toolhub.models import Door, Grant, Source, Tenant, Tool
from toolhub.services.actors import Actor
from toolhub.services.changes import assign, changing
from toolhub.services.errors import Conflict, Invalid, at
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.tenants import GrantTerms
from toolhub.spelling import did_you_mean, quoted


def sources_for(tenant: Tenant) -> QuerySet[Source]:
    """The sources whose tools a tenant can be granted: the platform's, and its own."""
    return Source.objects.filter(Q(tenant=None) | Q(tenant=tenant))


def match_tools(actor: Actor, tenant: Tenant, pattern: str) -> tuple[Source, list[Tool]]:
    """What `source/tool` names, where the tool may hold `*`. Only what the actor may grant is found."""
    sources = {source.name: source for source in actor.restrict(sources_for(tenant))}
    source_name, slash, wanted = pattern.partition("/")
    if not slash:
        raise Invalid(f"Write {quoted(pattern)} as source/tool, such as 'basics/ping' or 'files/*'.")
    if source_name not in sources:
        raise Invalid(f"There is no source {quoted(source_name)}.{did_you_mean(source_name, sources)}")
    source = sources[source_name]
    accepted = source.tools.exclude(definition=None).defer("definition", "proposed", "description")
    if exact := list(accepted.filter(name=wanted)):
        return source, exact
    tools = list(accepted.exclude(state=Tool.State.GONE))
    matches = [tool for tool in tools if fnmatch.fnmatchcase(tool.name, wanted)]
    if not matches and wanted != "*":
        hint = did_you_mean(wanted, (tool.name for tool in tools))
        raise Invalid(f"The source '{source}' has no tool {quoted(wanted)}.{hint}")
    return source, matches


def grant_tools(
    actor: Actor,
    tenant: Tenant,
    patterns: Sequence[str],
    terms: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """Grant what the patterns name. `terms`, by `source/tool`, can rename a tool that would clash."""
    actor.require_tenant(tenant)
    with changing(actor) as change:
        granted = set(tenant.grants.values_list("tool_id", flat=True))
        new: dict[int, Tool] = {}
        for index, pattern in enumerate(patterns):
            with at(index):
                source, tools = match_tools(actor, tenant, pattern)
            new |= {tool.pk: tool for tool in tools if tool.pk not in granted}
            if pattern == f"{source}/*" and not tenant.follows.contains(source):
                tenant.follows.add(source)
                if all(tool.pk in granted for tool in tools):
                    change.record("granted", f"later tools of {source} to {tenant}", tenant)
        if new:
            from_manifest = actor.door == Door.MANIFEST
            Grant.objects.bulk_create(Grant(tenant=tenant, tool=t, from_manifest=from_manifest) for t in new.values())
            change.record("granted", _tools_subject(new.values(), "to", tenant), tenant, _listed(new.values()))
        for path, given in (terms or {}).items():
            with at(path):
                _set_terms(actor, find_grant(tenant, path), given)
        refuse_name_clashes(Tenant.objects.filter(pk=tenant.pk))


def find_grant(tenant: Tenant, path: str) -> Grant:
    source, _, tool = path.partition("/")
    if grant := tenant.grants.filter(tool__source__name=source, tool__name=tool).first():
        return grant
    paths = map("/".join, tenant.grants.values_list("tool__source__name", "tool__name"))
    raise Invalid(f"The tenant has no tool {quoted(path)}.{did_you_mean(path, paths)}")


def withdraw_tools(actor: Actor, tenant: Tenant, tool_ids: Collection[int]) -> None:
    """Their sources' later tools are no longer granted either."""
    actor.require_tenant(tenant)
    with changing(actor) as change:
        tools = list(Tool.objects.filter(grants__tenant=tenant, pk__in=tool_ids).select_related("source"))
        if any(tool.source.tenant_id is None for tool in tools):
            actor.require_platform("withdraw a tool of the platform; switch it off instead")
        if tools:
            tenant.grants.filter(tool__in=tools).delete()
            tenant.follows.remove(*{tool.source_id for tool in tools})
            change.record("withdrew", _tools_subject(tools, "from", tenant), tenant, _listed(tools))


def switch_tools(actor: Actor, tenant: Tenant, tool_ids: Collection[int], *, enabled: bool) -> None:
    """Switch granted tools on or off. A tenant's own admin may."""
    actor.require_tenant(tenant)
    with changing(actor) as change:
        grants = tenant.grants.filter(tool__in=tool_ids, enabled=not enabled)
        if tools := list(Tool.objects.filter(grants__in=grants).select_related("source")):
            grants.update(enabled=enabled)
            action = "switched on" if enabled else "switched off"
            change.record(action, _tools_subject(tools, "for", tenant), tenant, _listed(tools))


def update_grant(actor: Actor, grant: Grant, data: Mapping[str, Any]) -> Grant:
    """Change the given terms, and leave the others."""
    actor.require_tenant(grant.tenant)
    with changing(actor):
        grant.refresh_from_db()
        _set_terms(actor, grant, data)
        with at("name"):
            refuse_name_clashes(Tenant.objects.filter(pk=grant.tenant_id))
    return grant


def _set_terms(actor: Actor, grant: Grant, data: Mapping[str, Any]) -> None:
    terms = parse(GrantTerms, {**GrantTerms.values_of(grant), **data})
    if terms.fixed_arguments != grant.fixed_arguments:
        with at("fixed_arguments"):
            terms.fixed_arguments = _checked_fixed_arguments(grant.tool.spec.input_schema, terms.fixed_arguments)
    with changing(actor) as change:
        details = assign(grant, terms.model_dump())
        for field in sorted(details.keys() - {"enabled"}):
            actor.require_platform("change the terms of a grant", field)
        if "fixed_arguments" in details:
            # The tenant's admin reads this history, and is not told the values.
            details["fixed_arguments"] = [sorted(each) for each in details["fixed_arguments"]]
        if details:
            change.record("changed", f"grant {grant} to {grant.tenant}", grant.tenant, details)


def _checked_fixed_arguments(schema: JsonObject, given: JsonObject) -> JsonObject:
    properties = Shape(schema, schema).properties
    fixed = {}
    for name, value in given.items():
        if name not in properties:
            raise Invalid(f"The tool has no such argument.{did_you_mean(name, properties)}", name)
        try:
            fixed[name] = mend(value, properties[name])
        except ToolError as error:
            raise Invalid(str(error), name) from None
    for problem in compile_schema(schema).iter_errors(fixed):
        if problem.instance_path:
            raise Invalid(f"The tool would refuse this: {problem.message}.", *problem.instance_path)
    return fixed


def refuse_name_clashes(tenants: QuerySet[Tenant]) -> None:
    grants = (
        Grant.objects.filter(tenant__in=tenants)
        .exclude(tool__state=Tool.State.GONE)
        .annotate(shown=Coalesce(NullIf("name", Value("")), "tool__public_name"))
    )
    for tenant_id, name, _ in grants.values_list("tenant", "shown").annotate(n=Count("pk")).filter(n__gt=1)[:1]:
        first, second = grants.filter(tenant=tenant_id, shown=name)[:2]
        raise Conflict(
            f"The tenant '{first.tenant}' would have two tools named '{name}': {first} and {second}. "
            "Give one source a prefix, or rename one tool for this tenant."
        )


def _tools_subject(tools: Collection[Tool], preposition: str, tenant: Tenant) -> str:
    what = f"tool {next(iter(tools))}" if len(tools) == 1 else f"{len(tools)} tools"
    return f"{what} {preposition} {tenant}"


def _listed(tools: Iterable[Tool]) -> JsonObject:
    return {"tools": [str(tool) for tool in tools]}
