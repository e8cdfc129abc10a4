"""Grants: a tenant's switches, the terms of each, and who has what."""

from collections import defaultdict

from django.db.models import Count, Q
from django.http import HttpResponse
from django.utils.safestring import SafeString

from toolhub.admin.parts import badge, button, card, code, facts, join, link, quiet, search, table, url
from toolhub.admin.registry import Nav, page
from toolhub.admin.switches import apply_switches, switches
from toolhub.admin.visits import Visit
from toolhub.calls.access import encode_list
from toolhub.calls.declarations import published_schema
from toolhub.contracts import JsonObject
from toolhub.models import Grant, Tenant, Tool
from toolhub.services import grants as service
from toolhub.services.inputs.tenants import GrantTerms
from toolhub.services.trials import caller_of
from toolhub.spelling import counted
from toolhub.web.forms import Form, posting

#: A rule of thumb; each model counts in its own way.
_BYTES_IN_A_TOKEN = 4
_LARGE_LIST_TOKENS = 10_000
_LARGE_LIST_TOOLS = 60
_TENANTS_IN_A_PAGE, _COLUMNS = 25, 25
_HINT = "Tools that are on, by source. Choose a source to see its tools."


@page("toolhub/tenant/<int:tenant>/tools/", tab="Tools", order=20)
def tenant_tools(visit: Visit, tenant: Tenant) -> HttpResponse:
    form = Form({}, visit)
    if form.submit(lambda _: apply_switches(visit, tenant)):
        return visit.done("Saved the tools. Hosts get them the next time they ask.")
    off = visit.actor.platform and visit.rows(Grant).filter(tenant=tenant, enabled=False).count()
    question = "The tenant's admins can then no longer switch them on, and their terms are lost. Go on?"
    withdraw = off and visit.action(f"Withdraw the {off:,} switched off", url("withdraw_off", tenant), confirm=question)
    return visit.show(
        "Tools", posting(visit, form.fields(), switches(visit, tenant), submit="Save"), actions=[withdraw]
    )


@page("toolhub/tenant/<int:tenant>/tools/size/")
def tool_list_size(visit: Visit, tenant: Tenant) -> HttpResponse:
    """Fetched by the page of switches, which would otherwise wait for every declaration to be written."""
    caller = caller_of(visit.actor, tenant)
    tokens = len(encode_list(caller)) // _BYTES_IN_A_TOKEN
    text = f"As saved, hosts get {counted(len(caller.listed()), 'tool')}: about {tokens:,} tokens"
    if not caller.searches and (tokens > _LARGE_LIST_TOKENS or len(caller.listed()) > _LARGE_LIST_TOOLS):
        text += ". That crowds a model's context; set the tenant's tool mode to search"
    return HttpResponse(text, content_type="text/plain")


@page("toolhub/tenant/<int:tenant>/tools/withdraw/", post_only=True)
def withdraw_off(visit: Visit, tenant: Tenant) -> HttpResponse:
    off = list(visit.rows(Grant).filter(tenant=tenant, enabled=False).values_list("tool", flat=True))
    service.withdraw_tools(visit.actor, tenant, off)
    return visit.done(f"Withdrew {counted(len(off), 'tool')}.", url("tenant_tools", tenant))


@page("toolhub/grant/<int:grant>/change/")
def grant(visit: Visit, grant: Grant) -> HttpResponse:
    spec, actor, back = grant.tool.spec, visit.actor, url("tenant_tools", grant.tenant)
    allowed = None if actor.platform else ["enabled"]
    form = Form.of(GrantTerms, visit, GrantTerms.values_of(grant), only=allowed, without=["fixed_arguments"])
    trial = url("try_tool", grant.tenant, tool=grant.name or grant.tool.public_name)
    actions = [button("Try it", trial)] if spec.role == "tool" else []
    if actor.platform:
        schema: JsonObject = published_schema(spec.input_schema) | {"required": []}
        fixed = form.include(
            "fixed_arguments",
            Form(schema, visit, grant.fixed_arguments, prefix="fixed", arguments=True, empty_text=True),
        )
        saved = form.submit(lambda data: service.update_grant(actor, grant, data | {"fixed_arguments": fixed.data}))
        about = "Every call gets these, and the model neither sees nor overrides them. Leave the others empty."
        more = card("Fixed arguments", fixed.fields() or quiet("The tool names no arguments."), about=about)
        question = "Withdraw the tool from this tenant? Its terms are lost."
        actions.append(visit.action("Withdraw", url("withdraw", grant), confirm=question, style="danger"))
    else:
        saved = form.submit(lambda data: service.update_grant(actor, grant, data))
        fixed_names = join(map(code, grant.fixed_arguments))
        terms = {"Name": grant.name, "Rate limit": grant.rate_limit, "Fixed arguments": fixed_names}
        more = card("Set by the platform", facts(terms)) if any(terms.values()) else SafeString()
    if saved:
        return visit.done(f"Saved the terms of {grant}.", back)
    description = spec.description if actor.platform else grant.description or spec.description
    return visit.show(
        str(grant),
        posting(visit, card("Terms", form.fields(), about=description), more, submit="Save"),
        actions=actions,
    )


@page("toolhub/grant/<int:grant>/delete/", post_only=True)
def withdraw(visit: Visit, grant: Grant) -> HttpResponse:
    service.withdraw_tools(visit.actor, grant.tenant, [grant.tool_id])
    return visit.done(f"Withdrew {grant}.", url("tenant_tools", grant.tenant))


@page("toolhub/grant/", nav=Nav("Who has what", "grid_on", "Configure"), order=30)
def grants(visit: Visit) -> HttpResponse:
    """Tenants by sources or, for one source, by its tools."""
    tenants, pager = visit.paged(visit.tenants_found(), _TENANTS_IN_A_PAGE)
    source = visit.asked("source")
    given = visit.rows(Grant).filter(tenant__in=tenants).exclude(tool__state=Tool.State.GONE)
    if source:
        given = given.filter(tool__source__name=source)
    cells: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
    counts = given.values_list("tool__name" if source else "tool__source__name", "tenant")
    for name, tenant_id, on, offered in counts.annotate(on=Count("pk", filter=Q(enabled=True)), offered=Count("pk")):
        cells[name][tenant_id] = (on, offered)
    names, more_columns = visit.paged(sorted(cells), _COLUMNS, parameter="columns")

    def cell(name: str, tenant: Tenant) -> object:
        on, offered = cells[name].get(tenant.pk, (0, 0))
        if not offered:
            return ""
        text = ("on" if on else "off") if source else on if on == offered else f"{on} of {offered}"
        return badge(text, "good" if on == offered else "info" if on else "")

    headings = [code(name) if source else link(name, visit.with_query(source=name, columns="")) for name in names]
    rows = [[link(each.name, url("tenant_tools", each)), *(cell(name, each) for name in names)] for each in tenants]
    hint = button("All sources", visit.with_query(source="", columns="")) if source else quiet(_HINT)
    title = f"Who has what of {source}" if source and cells else "Who has what"
    return visit.show(
        title,
        search(visit.asked("q"), "Find a tenant", hint, source=source),
        table(["Tenant", *headings], rows),
        pager,
        actions=[more_columns],
    )
