"""Where hosts discover, register and fetch tokens, and where people go."""

import importlib
import pkgutil

from django.urls import include, path, re_path

from toolhub.oauth import endpoints, pages, site

for _module in pkgutil.iter_modules(pages.__path__):
    importlib.import_module(f"{pages.__name__}.{_module.name}")

urlpatterns = [
    re_path(r"^\.well-known/oauth-protected-resource(?P<path>/t/[\w-]+/(?:mcp|sse)/?)$", endpoints.describe_resource),
    path(".well-known/oauth-authorization-server", endpoints.describe_server),
    path("oauth/register", endpoints.register, name="oauth_register"),
    path("oauth/token", endpoints.token, name="oauth_token"),
    path("oauth/revoke", endpoints.revoke, name="oauth_revoke"),
    path("me/", include((site.patterns(), "me"))),
]
