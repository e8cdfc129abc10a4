"""Django's admin site in Unfold's theme. It gives the admin its login page, sidebar and styles, and no pages."""

from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.sites import UnfoldAdminSite

from toolhub.admin.site import SITE, url
from toolhub.services.actors import Actor
from toolhub.web.login import ThrottledLoginForm

_SECTIONS = ("", "Configure", "Activity", "Platform")


class AdminLayout(UnfoldAdminSite):
    login_form = ThrottledLoginForm

    def has_permission(self, request: HttpRequest) -> bool:
        """An admin of the platform or of any tenant gets in. `Actor.restrict` decides what they find there."""
        if not isinstance(request.user, User):
            return False
        actor = Actor.of_user(request.user)
        return actor.platform or bool(actor.tenant_ids)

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
        sections: dict[str, list[dict[str, Any]]] = {section: [] for section in _SECTIONS}
        for each in SITE.pages:
            if each.nav and (platform or not each.platform_only):
                link = url(each.name)
                active = request.path.startswith(link) if each.route else request.path == link
                entry = {"title": each.nav.title, "icon": each.nav.icon, "link": link, "active": active}
                sections[each.nav.section].append(entry | {"has_permission": True})
        return [{"title": title, "items": items} for title, items in sections.items() if items]


LAYOUT = AdminLayout()
