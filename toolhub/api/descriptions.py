"""The views that describe the API and the manifest. They need no key."""

from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiJsonRenderer2, OpenApiYamlRenderer
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView

from toolhub.manifest.schema import manifest_schema

schema = SpectacularAPIView.as_view(renderer_classes=[OpenApiJsonRenderer2, OpenApiJsonRenderer, OpenApiYamlRenderer])
docs = SpectacularSwaggerView.as_view(url_name="api-schema", template_name="toolhub/api_docs.html")


@require_safe
def manifest(request: HttpRequest) -> JsonResponse:
    return JsonResponse(manifest_schema())
