"""Roots: the folders that tenants' file tools may use."""

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import page, url
from toolhub.kinds.files.versions import KEEP_DAYS
from toolhub.models import SandboxRoot, Tenant
from toolhub.services.inputs.roots import NewRoot, RootSettings
from toolhub.services.tenants import roots as service
from toolhub.web.forms import InputForm
from toolhub.web.parts import badge, button, card, code, join, link, note, quiet, search, table
from toolhub.web.sites import Nav


@page("toolhub/sandboxroot/", nav=Nav("Roots", "folder", "Configure"), order=35)
def roots(request: AdminRequest) -> HttpResponse:
    text = request.param("q")
    found = request.rows(SandboxRoot).filter(
        Q(name__icontains=text) | Q(tenant__slug__icontains=text), tenant__deleted_at=None
    )
    new = button("New root", url("choose_root_tenant"), style="primary", symbol="add")
    return request.show("Roots", search(text, "Find by name or tenant"), _table(request, found), actions=[new])


@page("toolhub/tenant/<int:tenant>/roots/", tab="Roots", order=25)
def tenant_roots(request: AdminRequest, tenant: Tenant) -> HttpResponse:
    new = button("New root", url("add_root", tenant), style="primary", symbol="add")
    return request.show("Roots", _table(request, request.rows(SandboxRoot).filter(tenant=tenant)), actions=[new])


@page("toolhub/sandboxroot/add/")
def choose_root_tenant(request: AdminRequest) -> HttpResponse:
    return request.choose_tenant("New root", "add_root")


@page("toolhub/tenant/<int:tenant>/roots/add/")
def add_root(request: AdminRequest, tenant: Tenant) -> HttpResponse:
    form = InputForm(NewRoot, request, without=_hidden(request))
    if saved := form.submit(lambda new: service.create_root(request.actor, tenant, new)):
        return request.succeed(f"Made the root {saved.result}.", url("tenant_roots", tenant))
    return request.show("New root", form.card("Make root"))


@page("toolhub/sandboxroot/<int:sandboxroot>/change/", tab="Settings", order=90)
def root(request: AdminRequest, sandboxroot: SandboxRoot) -> HttpResponse:
    if sandboxroot.path and not request.actor.platform:
        return request.show(
            "Settings", note("This root is a folder on the server, so only a platform admin changes it.")
        )
    form = InputForm(RootSettings, request, RootSettings.values_of(sandboxroot), without=_hidden(request))
    if form.submit(lambda changes: service.update_root(request.actor, sandboxroot, changes)):
        return request.succeed("Saved the settings.")
    question = f"Remove the root {sandboxroot}?"
    remove = request.post_button("Remove root", url("delete_root", sandboxroot), confirm=question, style="danger")
    fate = "stay on the server" if sandboxroot.path else f"are erased after {KEEP_DAYS} days"
    about = f"Tools can then no longer reach the folder. Its files {fate}."
    return request.show("Settings", form.card("Save"), card("Remove", remove, about=about))


@page("toolhub/sandboxroot/<int:sandboxroot>/delete/", post_only=True)
def delete_root(request: AdminRequest, sandboxroot: SandboxRoot) -> HttpResponse:
    service.delete_root(request.actor, sandboxroot)
    return request.succeed(f"Removed the root {sandboxroot}.", url("tenant_roots", sandboxroot.tenant))


def _hidden(request: AdminRequest) -> list[str]:
    return [] if request.actor.platform else ["path"]


def _table(request: AdminRequest, roots: QuerySet[SandboxRoot]) -> SafeString:
    found, pager = request.paged(roots.select_related("tenant"))
    rows = [
        [
            link(each.name, request.first_tab(each)),
            each.tenant.slug,
            (code(each.path) if request.actor.platform else "On the server") if each.path else quiet("Kept by Toolhub"),
            badge("writable", "warning") if each.writable else badge("read-only"),
        ]
        for each in found
    ]
    empty = "No roots here. The file tools need one."
    return join([table(["Root", "Tenant", "Folder", "Access"], rows, empty=empty), pager])
