"""The members' site: how a page is declared, and what every page passes through."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import get_object_or_404, render
from django.urls import URLPattern, path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from unfold.settings import get_config

from toolhub.models import Door, Tenant
from toolhub.services.actors import Actor
from toolhub.services.errors import Forbidden, NotFound, ServiceError
from toolhub.web import visits
from toolhub.web.parts import address, join, note

_View = TypeVar("_View", bound=Callable[..., HttpResponseBase])


@dataclass(frozen=True)
class Page:
    route: str
    view: Callable[..., HttpResponseBase]
    tab: str
    order: int
    public: bool
    post_only: bool

    @property
    def name(self) -> str:
        return self.view.__name__


_PAGES: list[Page] = []


def page(
    route: str, *, tab: str = "", order: int = 50, public: bool = False, post_only: bool = False
) -> Callable[[_View], _View]:
    """Serve a view under /me/, by its function's name. `order` places its tab."""

    def register(view: _View) -> _View:
        _PAGES.append(Page(route, view, tab, order, public, post_only))
        _PAGES.sort(key=lambda each: each.order)
        return view

    return register


def url(name: str, /, *arguments: Any, **query: object) -> str:
    return address(f"me:{name}", *arguments, **query)


class Visit(visits.Visit):
    def __init__(self, request: HttpRequest, current: Page) -> None:
        user = request.user
        self.logged_in = isinstance(user, User)
        super().__init__(
            request, Actor.of_user(user, Door.MEMBER) if isinstance(user, User) else Actor("", Door.MEMBER)
        )
        #: The one that the URL names, whose tabs the page shows.
        self.tenant: Tenant | None = None
        self._page = current

    @property
    def user(self) -> User:
        assert isinstance(self.request.user, User)
        return self.request.user

    def tenants(self) -> QuerySet[Tenant]:
        """Those of which the person is a member."""
        return Tenant.objects.filter(memberships__user=self.user, deleted_at=None)

    def next_page(self) -> str:
        """Where to go after logging in: only ever a page of this server."""
        wanted = self.asked("next")
        return wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else url("home")

    def show(
        self, title: str, *parts: object, actions: Sequence[object] = (), narrow: bool = False, status: int = 200
    ) -> HttpResponse:
        """A whole page of parts. `actions` stand beside the heading."""
        tenant = self.tenant
        tabs = [(each.tab, url(each.name, tenant.slug), each is self._page) for each in _PAGES if each.tab and tenant]
        context: dict[str, object] = {
            "title": title,
            "parts": [each for each in parts if each],
            "actions": join(actions),
        }
        context |= {"tenant": tenant, "tabs": tabs, "narrow": narrow, "actor": self.actor}
        return render(self.request, "toolhub/member/page.html", context | {"theme": get_config()}, status=status)


def patterns() -> list[URLPattern]:
    return [path(each.route, never_cache(functools.partial(_serve, each)), name=each.name) for each in _PAGES]


def _serve(current: Page, request: HttpRequest, **parameters: Any) -> HttpResponseBase:
    if not (current.public or request.user.is_authenticated):
        return redirect_to_login(request.get_full_path(), url("login"))
    if current.post_only and request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    response = _answer(current, Visit(request, current), parameters)
    response.headers.setdefault("Content-Security-Policy", visits.CONTENT_POLICY)
    return response


def _answer(current: Page, visit: Visit, parameters: dict[str, Any]) -> HttpResponseBase:
    try:
        if "%00" in visit.request.get_full_path():
            raise Http404
        if "tenant" in parameters:
            visit.tenant = parameters["tenant"] = get_object_or_404(visit.tenants(), slug=parameters["tenant"])
        return current.view(visit, **parameters)
    except Http404:
        missing = note("There is no such page, or it is not yours to see.")
        return visit.show("Not found", missing, narrow=not visit.tenant, status=404)
    except ServiceError as error:
        status = 404 if isinstance(error, NotFound) else 403 if isinstance(error, Forbidden) else 400
        problem = note(" ".join(each.message for each in error.problems), "danger")
        return visit.show("That did not work", problem, narrow=not visit.tenant, status=status)
