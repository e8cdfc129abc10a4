"""Roots: the folders that tenants' file tools may use."""

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.utils.safestring import SafeString

from toolhub.admin.parts import badge, button, card, code, join, link, note, quiet, search, table, url
from toolhub.admin.registry import Nav, page
from toolhub.admin.visits import Visit
from toolhub.kinds.files.versions import KEEP_DAYS
from toolhub.models import SandboxRoot, Tenant
from toolhub.services import roots as service
from toolhub.services.inputs.roots import NewRoot, RootSettings
from toolhub.web.forms import Form


@page("toolhub/sandboxroot/", nav=Nav("Roots", "folder", "Configure"), order=35)
def roots(visit: Visit) -> HttpResponse:
    text = visit.asked("q")
    found = visit.rows(SandboxRoot).filter(
        Q(name__icontains=text) | Q(tenant__slug__icontains=text), tenant__deleted_at=None
    )
    new = button("New root", url("choose_root_tenant"), style="primary", symbol="add")
    return visit.show("Roots", search(text, "Find by name or tenant"), _table(visit, found), actions=[new])


@page("toolhub/tenant/<int:tenant>/roots/", tab="Roots", order=25)
def tenant_roots(visit: Visit, tenant: Tenant) -> HttpResponse:
    new = button("New root", url("add_root", tenant), style="primary", symbol="add")
    return visit.show("Roots", _table(visit, visit.rows(SandboxRoot).filter(tenant=tenant)), actions=[new])


@page("toolhub/sandboxroot/add/")
def choose_root_tenant(visit: Visit) -> HttpResponse:
    return visit.choose_tenant("New root", "add_root")


@page("toolhub/tenant/<int:tenant>/roots/add/")
def add_root(visit: Visit, tenant: Tenant) -> HttpResponse:
    form = Form.of(NewRoot, visit, without=_hidden(visit))
    if saved := form.submit(lambda data: service.create_root(visit.actor, tenant, data)):
        return visit.done(f"Made the root {saved.result}.", url("tenant_roots", tenant))
    return visit.show("New root", form.card("Make root"))


@page("toolhub/sandboxroot/<int:sandboxroot>/change/", tab="Settings", order=90)
def root(visit: Visit, sandboxroot: SandboxRoot) -> HttpResponse:
    if sandboxroot.path and not visit.actor.platform:
        return visit.show("Settings", note("This root is a folder on the server, so only a platform admin changes it."))
    form = Form.of(RootSettings, visit, RootSettings.values_of(sandboxroot), without=_hidden(visit))
    if form.submit(lambda data: service.update_root(visit.actor, sandboxroot, data)):
        return visit.done("Saved the settings.")
    question = f"Remove the root {sandboxroot}?"
    remove = visit.action("Remove root", url("delete_root", sandboxroot), confirm=question, style="danger")
    fate = "stay on the server" if sandboxroot.path else f"are erased after {KEEP_DAYS} days"
    about = f"Tools can then no longer reach the folder. Its files {fate}."
    return visit.show("Settings", form.card("Save"), card("Remove", remove, about=about))


@page("toolhub/sandboxroot/<int:sandboxroot>/delete/", post_only=True)
def delete_root(visit: Visit, sandboxroot: SandboxRoot) -> HttpResponse:
    service.delete_root(visit.actor, sandboxroot)
    return visit.done(f"Removed the root {sandboxroot}.", url("tenant_roots", sandboxroot.tenant))


def _hidden(visit: Visit) -> list[str]:
    return [] if visit.actor.platform else ["path"]


def _table(visit: Visit, roots: QuerySet[SandboxRoot]) -> SafeString:
    found, pager = visit.paged(roots.select_related("tenant"))
    rows = [
        [
            link(each.name, visit.first_tab(each)),
            each.tenant.slug,
            (code(each.path) if visit.actor.platform else "On the server") if each.path else quiet("Kept by Toolhub"),
            badge("writable", "warning") if each.writable else badge("read-only"),
        ]
        for each in found
    ]
    empty = "No roots here. The file tools need one."
    return join([table(["Root", "Tenant", "Folder", "Access"], rows, empty=empty), pager])
