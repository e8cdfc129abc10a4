"""Shows tools as switches, grouped by source, and saves the switches that an admin changed."""

from collections import defaultdict
from html import escape

from django.db.models import Q, QuerySet
from django.db.models.functions import Left
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import url
from toolhub.models import Grant, Source, Tenant, Tool
from toolhub.services.changes import changing
from toolhub.services.sources.ownership import managed_ids
from toolhub.services.tenants import grants
from toolhub.web.parts import badge

#: With more tools than this, or for a new tenant, the groups start closed.
_OPEN_UP_TO = 60
_READ_ONLY, _HELD, _OFFERED = badge("read-only"), badge("held", "warning"), badge("offered", "info")

_ON_FOR_A_NEW_TENANT = ("basics", "files")


def switches(request: AdminRequest, tenant: Tenant | None) -> SafeString:
    """Render a tenant's switches. For a new tenant, offer the platform's tools, with `basics` and `files` on."""
    granted = request.rows(Grant).filter(tenant=tenant) if tenant else Grant.objects.none()
    terms = {each[0]: each[1:] for each in granted.values_list("tool", "pk", "enabled", "name")}
    sources = _grantable_from(request, tenant)
    columns = ("pk", "source", "source__name", "public_name", "state", "read_only")
    tools = list(_choosable(request, tenant, sources).values_list(*columns, Left("description", 160)))
    was_on = {tool for tool, (_, enabled, _) in terms.items() if enabled}
    if request.is_post:
        on, was_on = request.posted_ids("tools"), request.posted_ids("was_on")
    else:
        on = was_on if tenant else {pk for pk, _, source, *_ in tools if source in _ON_FOR_A_NEW_TENANT}

    # The markup is built here because a template takes too long over thousands of rows.
    grant_url = url("grant", 0).replace("/0/", "/{}/")
    rows = defaultdict(list)
    for pk, source_id, source, name, state, read_only, description in tools:
        grant, enabled, renamed = terms.get(pk, (None, True, ""))
        marks = _HELD * (state == Tool.State.HELD.value) + _OFFERED * (not enabled and request.actor.platform)
        link = f'<a class="th-link" href="{grant_url.format(grant)}">Terms</a>' if grant else ""
        rows[source_id, source].append(
            f'<div class="th-tool"><label><input type="checkbox" class="th-switch" name="tools" value="{pk}"'
            f"{' checked' * (pk in on)}><code>{escape(renamed or name)}</code> <span>{escape(description)}</span>"
            f"</label>{marks}{_READ_ONLY * read_only}{link}</div>"
        )
    followed = set(tenant.follows.values_list("pk", flat=True)) if tenant else set()
    ticked = request.posted_ids("follow") if request.is_post else followed
    groups = [
        {
            "id": pk,
            "name": name,
            "rows": SafeString("".join(markup)),
            "followed": pk in ticked,
            "may_follow": pk in sources,
        }
        for (pk, name), markup in rows.items()
    ]
    return request.fragment(
        "toolhub/switches.html",
        size_url=tenant and url("tool_list_size", tenant),
        groups=groups,
        opened=tenant and len(tools) <= _OPEN_UP_TO,
        was_on=" ".join(map(str, was_on)),
    )


def apply_switches(request: AdminRequest, tenant: Tenant) -> None:
    """Only what this person changed is written, so that a page left open undoes nobody's work."""
    actor, on, was_on = request.actor, request.posted_ids("tools"), request.posted_ids("was_on")
    with changing(actor):
        source_ids = _grantable_from(request, tenant)
        choosable = set(_choosable(request, tenant, source_ids).values_list("pk", flat=True))
        switched_on = (on - was_on) & choosable
        grants.grant_tool_ids(actor, tenant, switched_on)
        grants.switch_tools(actor, tenant, switched_on, enabled=True)

        sources = Source.objects.filter(pk__in=source_ids).defer("config")
        followed, wanted = set(tenant.follows.values_list("pk", flat=True)), request.posted_ids("follow")
        for source in sources.filter(pk__in=(followed - wanted) & request.posted_ids("shown")):
            grants.unfollow(actor, tenant, source)
        begun = list(sources.filter(pk__in=wanted - followed))
        grants.grant_tools(actor, tenant, [f"{source}/*" for source in begun])
        # Following a source grants all its tools, those left off included.
        left_off = set(Tool.objects.filter(source__in=begun).values_list("pk", flat=True))
        grants.switch_tools(actor, tenant, ((was_on | left_off) - on) & choosable, enabled=False)


def _grantable_from(request: AdminRequest, tenant: Tenant | None) -> set[int]:
    """Return the ids of the sources whose tools this person may grant."""
    shared = set(request.rows(Source).filter(tenant=None).values_list("pk", flat=True))
    return shared | managed_ids(request.actor, tenant) if tenant else shared


def _choosable(request: AdminRequest, tenant: Tenant | None, source_ids: set[int]) -> QuerySet[Tool]:
    tools = request.rows(Tool).exclude(definition=None).exclude(state=Tool.State.GONE)
    return tools.filter(Q(source__in=source_ids) | Q(pk__in=Grant.objects.filter(tenant=tenant).values("tool")))
