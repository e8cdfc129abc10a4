"""The routes under /api/v1/."""

from django.http import HttpRequest, JsonResponse
from django.urls import path, re_path
from django.views.decorators.http import require_safe
from django.views.generic import RedirectView
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiJsonRenderer2, OpenApiYamlRenderer
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView

from toolhub.api.errors import no_such_route
from toolhub.api.operations import Operation, OperationView, all_operations
from toolhub.manifest.schema import manifest_schema


@require_safe
def _manifest_schema(request: HttpRequest) -> JsonResponse:
    return JsonResponse(manifest_schema())


_routes: dict[str, list[Operation]] = {}
for _each in all_operations():
    _routes.setdefault(_each.route, []).append(_each)

_renderers = [OpenApiJsonRenderer2, OpenApiJsonRenderer, OpenApiYamlRenderer]
_docs = SpectacularSwaggerView.as_view(url_name="api-schema", template_name="toolhub/api_docs.html")
urlpatterns = [
    path("", RedirectView.as_view(pattern_name="api-docs")),
    path("schema/", SpectacularAPIView.as_view(renderer_classes=_renderers), name="api-schema"),
    path("docs/", _docs, name="api-docs"),
    path("manifest-schema/", _manifest_schema),
    *(path(route, OperationView.of(operations).as_view()) for route, operations in _routes.items()),
    re_path(r"^(?!(?:schema|docs|manifest-schema)$)", no_such_route),
]
