"""Django's URLs. The MCP endpoint is routed before these, in `asgi`."""

from django.urls import include, path
from django.views.generic import RedirectView

from toolhub.admin import site

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", site.urls),
    path("api/v1/", include("toolhub.api.urls")),
    path("", include("toolhub.oauth.urls")),
]
