"""Settings of the REST API."""

from toolhub import __version__

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["toolhub.api.authentication.ProvisioningKeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["toolhub.api.authentication.HasKey"],
    "DEFAULT_PARSER_CLASSES": ["toolhub.api.bodies.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "toolhub.api.schema.OperationSchema",
    "EXCEPTION_HANDLER": "toolhub.api.errors.answer_error",
    "URL_FORMAT_OVERRIDE": None,
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Toolhub",
    "DESCRIPTION": (
        "Provisions tenants, their tools and their keys. Send a provisioning key as `Authorization: Bearer thp_...`; "
        "`toolhub key create --admin` prints one."
    ),
    # These come first on the docs page, in the order of provisioning.
    "TAGS": [{"name": name} for name in ("tenants", "keys", "grants", "roots", "sources", "tools")],
    "VERSION": __version__,
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": ["toolhub.api.schema.add_components"],
    "SORT_OPERATION_PARAMETERS": False,
    "SERVE_AUTHENTICATION": [],
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "displayOperationId": True, "validatorUrl": None},
}
