"""The routes under /api/v1/."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase
from django.urls import path, re_path
from django.utils.module_loading import import_string
from django.views.generic import RedirectView

from toolhub.api.errors import no_such_route
from toolhub.api.operations import ApiOperation, OperationView, all_operations


def _description(name: str) -> Callable[[HttpRequest], HttpResponseBase]:
    """Return a view that is imported at its first request, since schema generation takes more memory than the API."""
    return lambda request: import_string(f"toolhub.api.descriptions.{name}")(request)


_routes: dict[str, list[ApiOperation]] = {}
for _each in all_operations():
    _routes.setdefault(_each.route, []).append(_each)

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="api-docs")),
    path("schema/", _description("schema"), name="api-schema"),
    path("docs/", _description("docs"), name="api-docs"),
    path("manifest-schema/", _description("manifest")),
    *(path(route, OperationView.of(operations).as_view()) for route, operations in _routes.items()),
    re_path(r"^(?!(?:schema|docs|manifest-schema)$)", no_such_route),
]
