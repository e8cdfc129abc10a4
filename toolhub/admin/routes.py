"""The admin site: its URLs, its sidebar, and what every page passes through."""

import functools
from collections.abc import Callable
from typing import Any, get_args

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.urls import path
from unfold.sites import UnfoldAdminSite

from toolhub.admin.parts import note, url
from toolhub.admin.registry import PAGES, Page, Section
from toolhub.admin.visits import Visit
from toolhub.services.actors import Actor
from toolhub.services.errors import Forbidden, NotFound, ServiceError
from toolhub.web.login import ThrottledLoginForm
from toolhub.web.visits import CONTENT_POLICY


class Site(UnfoldAdminSite):
    login_form = ThrottledLoginForm

    def has_permission(self, request: HttpRequest) -> bool:
        """An admin of the platform or of any tenant gets in; `Actor.restrict` decides what they find there."""
        if not isinstance(request.user, User):
            return False
        actor = Actor.of_user(request.user)
        return actor.platform or bool(actor.tenant_ids)

    def get_urls(self) -> list[Any]:
        views: list[tuple[str, Callable[..., HttpResponseBase], str]] = [
            ("login/", self.login, "login"),
            ("logout/", self.admin_view(self.logout), "logout"),
            # Unfold's layout needs this one. With no ModelAdmin registered, it finds nothing.
            ("search/", self.admin_view(self.search), "search"),
            *((each.route, self.admin_view(functools.partial(self._serve, each)), each.name) for each in PAGES),
        ]
        return [path(route, _with_policy(view), name=name) for route, view, name in views]

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if request.method == "GET" and request.user.is_authenticated and not self.has_permission(request):
            return redirect("me:home")
        response = super().login(request, {"single_sign_on": settings.TOOLHUB_OIDC_ISSUER, **(extra_context or {})})
        form = getattr(response, "context_data", {}).get("form")
        if form and form.has_error("__all__", "throttled"):
            response.status_code = 429
        return response

    def get_sidebar_list(self, request: HttpRequest) -> list[dict[str, Any]]:
        platform = getattr(request.user, "is_superuser", False)
        sections: dict[str, list[dict[str, Any]]] = {section: [] for section in get_args(Section)}
        for each in PAGES:
            if each.nav and (platform or not each.platform_only):
                link = url(each.name)
                active = request.path.startswith(link) if each.route else request.path == link
                entry = {"title": each.nav.title, "icon": each.nav.icon, "link": link, "active": active}
                sections[each.nav.section].append(entry | {"has_permission": True})
        return [{"title": title, "items": items} for title, items in sections.items() if items]

    def _serve(self, page: Page, request: HttpRequest, **parameters: Any) -> HttpResponseBase:
        if page.post_only and request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        visit = Visit(request, page, self.each_context)
        try:
            if any("\0" in value for _, values in request.GET.lists() for value in values):
                raise Http404
            rows = {name: visit.find(model, parameters[name]) for name, model in page.models.items()}
            if page.platform_only:
                visit.actor.require_platform("open this page")
            visit.subject = next(iter(rows.values()), None)
            return page.view(visit, **parameters | rows)
        except (Http404, NotFound):
            visit.subject = None
            return visit.show("Not found", note("There is no such page, or it is not yours to see."), status=404)
        except Forbidden as error:
            return visit.show("Not allowed", note(str(error), "danger"), status=403)
        except ServiceError as error:
            if request.method != "POST":
                return visit.show("That did not work", note(str(error), "danger"), status=400)
            messages.error(request, str(error))
            return visit.back()


def _with_policy(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    @functools.wraps(view)
    def guarded(request: HttpRequest, **parameters: Any) -> HttpResponseBase:
        response = view(request, **parameters)
        response.headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
        return response

    return guarded


site = Site()
