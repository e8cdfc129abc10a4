"""A request for an admin page, where every row is read through `Actor.restrict`."""

from typing import Any, TypeVar

from django.contrib import messages
from django.db.models import Model, Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import redirect

from toolhub.admin.glossary import INTRODUCTIONS
from toolhub.admin.layout import LAYOUT
from toolhub.admin.site import SITE, url
from toolhub.models import ChangeOrigin, Tenant
from toolhub.services.errors import Forbidden, NotFound, ServiceError
from toolhub.web.parts import code, link, note, quiet, search, table
from toolhub.web.requests import PageRequest

_M = TypeVar("_M", bound=Model)


class AdminRequest(PageRequest):
    site = SITE
    origin = ChangeOrigin.ADMIN
    template = "toolhub/page.html"
    home = "index"

    def rows(self, model: type[_M]) -> QuerySet[_M]:
        """Return the rows of a model that this admin may see."""
        return self.actor.restrict(model._default_manager.all())

    def find(self, model: type[_M], key: object) -> _M:
        try:
            return self.rows(model).filter(pk=key)[:1][0]
        except (IndexError, ValueError):
            raise Http404 from None

    def tenants(self) -> QuerySet[Tenant]:
        return self.rows(Tenant).filter(deleted_at=None)

    def search_tenants(self, *, deleted: bool = False) -> QuerySet[Tenant]:
        """Return the tenants that match the page's search box."""
        text = self.param("q")
        return self.rows(Tenant).filter(
            Q(slug__icontains=text) | Q(name__icontains=text), deleted_at__isnull=not deleted
        )

    def choose_tenant(self, title: str, then: str) -> HttpResponse:
        """Let the admin pick a tenant, and go on to that tenant's page named `then`."""
        found, pager = self.paged(self.search_tenants())
        if len(found) == 1 and not pager:
            return redirect(url(then, found[0]))
        rows = [[link(each.name, url(then, each)), code(each.slug)] for each in found]
        finder = search(self.param("q"), "Find a tenant", quiet("Choose the tenant first."))
        return self.show(title, finder, table(["Tenant", "Slug"], rows, empty="No tenants here."), pager)

    def show_as(self, name: str, subject: Model) -> None:
        """Give the response the heading and tabs of another page."""
        self.page, self.subject = next(each for each in SITE.pages if each.name == name), subject

    def first_tab(self, row: Model) -> str:
        return self.tab_url(self.tabs_of(row)[0], row)

    def go_back(self, message: str = "") -> HttpResponse:
        """Redirect to the page that held the button that was pressed."""
        if message:
            messages.success(self.http, message)
        return redirect(self.previous_page())

    def show_error(self, error: ServiceError) -> HttpResponse:
        if isinstance(error, NotFound):
            return self.show_not_found()
        if isinstance(error, Forbidden):
            return self.show_problem("Not allowed", note(str(error), "danger"), status=403)
        if not self.is_post:
            return self.show_problem("That did not work", note(str(error), "danger"), status=400)
        messages.error(self.http, str(error))
        return self.go_back()

    def layout(self, title: str) -> dict[str, Any]:
        above = [each for each in SITE.pages if each.nav and each.route and self.page.route.startswith(each.route)]
        crumbs = [(each.nav.title, url(each.name)) for each in above if each.nav and each is not self.page]
        context = LAYOUT.each_context(self.http) | {"heading": title, "crumbs": crumbs}
        context["introduction"] = INTRODUCTIONS.get(self.page.name)
        row = self.subject
        if row is None:
            return context
        tenant = row if isinstance(row, Tenant) else getattr(row, "tenant", None)
        if tenant and tenant is not row:
            crumbs[:] = [("Tenants", url("tenants")), (tenant.name, url("tenant", tenant))]
        name = row.name if isinstance(row, Tenant) else str(row)
        if self.tabs_of(row):
            crumbs.append((name, self.first_tab(row)))
        return context | {"heading": name if self.page.tab else title, "tenant": tenant}
