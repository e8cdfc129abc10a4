"""One request for an admin page: who makes it, what they may read, and the ways to answer."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Model, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme

from toolhub.admin.parts import code, join, link, quiet, search, table, url
from toolhub.admin.registry import PAGES, Page
from toolhub.models import Tenant
from toolhub.services.actors import Actor
from toolhub.web import visits

_M = TypeVar("_M", bound=Model)


class Visit(visits.Visit):
    def __init__(self, request: HttpRequest, page: Page, layout: Callable[[HttpRequest], dict[str, Any]]) -> None:
        assert isinstance(request.user, User)
        super().__init__(request, Actor.of_user(request.user))
        self.user = request.user
        #: The row that the URL names, whose tabs the page shows.
        self.subject: Model | None = None
        self._page = page
        self._layout = layout

    def rows(self, model: type[_M]) -> QuerySet[_M]:
        return self.actor.restrict(model._default_manager.all())

    def find(self, model: type[_M], pk: object) -> _M:
        try:
            return self.rows(model).filter(pk=pk)[:1][0]
        except (IndexError, ValueError):
            raise Http404 from None

    def tenants(self) -> QuerySet[Tenant]:
        return self.rows(Tenant).filter(deleted_at=None)

    def tenants_found(self, *, deleted: bool = False) -> QuerySet[Tenant]:
        """Those that match the page's search box."""
        text = self.asked("q")
        return self.rows(Tenant).filter(
            Q(slug__icontains=text) | Q(name__icontains=text), deleted_at__isnull=not deleted
        )

    def show(self, title: str, *parts: object, actions: Sequence[object] = (), status: int = 200) -> HttpResponse:
        """A whole page of parts. `actions` stand beside the heading."""
        context = {"title": title, "parts": [each for each in parts if each], "actions": join(actions)}
        context |= self._surroundings(title)
        return render(self.request, "toolhub/page.html", self._layout(self.request) | context, status=status)

    def choose_tenant(self, title: str, then: str) -> HttpResponse:
        """The way to the page `then` of some tenant."""
        found, pager = self.paged(self.tenants_found())
        if len(found) == 1 and not pager:
            return redirect(url(then, found[0]))
        rows = [[link(each.name, url(then, each)), code(each.slug)] for each in found]
        finder = search(self.asked("q"), "Find a tenant", quiet("Choose the tenant first."))
        return self.show(title, finder, table(["Tenant", "Slug"], rows, empty="No tenants here."), pager)

    def stand_in_for(self, name: str, subject: Model) -> None:
        """Answer with the heading and tabs of another page."""
        self._page, self.subject = next(each for each in PAGES if each.name == name), subject

    def first_tab(self, row: Model) -> str:
        return url(self._tabs_of(row)[0].name, row)

    def back(self, message: str = "") -> HttpResponse:
        """After an action: go to the page that held its button."""
        if message:
            messages.success(self.request, message)
        origin = self.request.headers.get("Referer", "")
        return redirect(origin if url_has_allowed_host_and_scheme(origin, self.request.get_host()) else url("index"))

    def _tabs_of(self, row: Model) -> list[Page]:
        tabs = [each for each in PAGES if each.tab and list(each.models.values()) == [type(row)]]
        return [each for each in tabs if (self.actor.platform or not each.platform_only) and each.shown_for(row)]

    def _surroundings(self, title: str) -> dict[str, Any]:
        above = [each for each in PAGES if each.nav and each.route and self._page.route.startswith(each.route)]
        crumbs = [(each.nav.title, url(each.name)) for each in above if each.nav and each is not self._page]
        row = self.subject
        if row is None:
            return {"heading": title, "crumbs": crumbs}
        tenant = row if isinstance(row, Tenant) else getattr(row, "tenant", None)
        if tenant and tenant is not row:
            crumbs = [("Tenants", url("tenants")), (tenant.name, url("tenant", tenant))]
        tabs = [(each.tab, url(each.name, row), each is self._page) for each in self._tabs_of(row)]
        name = row.name if isinstance(row, Tenant) else str(row)
        if tabs:
            crumbs.append((name, tabs[0][1]))
        return {
            "heading": name if self._page.tab else title,
            "crumbs": crumbs,
            "tabs": tabs if self._page.tab and len(tabs) > 1 else [],
            "tenant": tenant,
        }
