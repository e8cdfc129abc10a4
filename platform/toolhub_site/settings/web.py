"""Applications, middleware, pages and logging in."""

from pathlib import Path

INSTALLED_APPS = [
    "unfold",
    # The URL configuration imports the admin's pages, so commands and workers never load them.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "oauth2_provider",
    "toolhub",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "toolhub_site.urls"
CSRF_FAILURE_VIEW = "toolhub.web.failures.unconfirmed_form"

_package = Path(__file__).resolve().parents[1]
# A wheel carries the templates inside this package; a checkout keeps them at its top.
_templates = _package / "templates" if (_package / "templates").is_dir() else _package.parents[1] / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True

_shades = {
    "50": "#eef2ff",
    "100": "#e0e7ff",
    "200": "#c7d2fe",
    "300": "#a5b4fc",
    "400": "#818cf8",
    "500": "#6366f1",
    "600": "#4f46e5",
    "700": "#4338ca",
    "800": "#3730a3",
    "900": "#312e81",
    "950": "#1e1b4b",
}
UNFOLD = {
    "SITE_TITLE": "Toolhub",
    "SITE_HEADER": "Toolhub",
    "SITE_URL": None,
    "SITE_ICON": f"{STATIC_URL}toolhub/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}toolhub/icon.svg"}],
    "COLORS": {"primary": _shades},
    "STYLES": [f"{STATIC_URL}toolhub/{name}.css" for name in ("admin", "activity", "forms")],
    "SCRIPTS": [f"{STATIC_URL}toolhub/{name}.js" for name in ("admin", "activity", "forms")],
}

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
LOGOUT_REDIRECT_URL = "admin:login"
# A form has a field for each switch of a tenant's tools, and several for each tool of a source.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 30_000
# Django's 2.5 MB is less than a large OpenAPI document, pasted into its field.
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 2**20
DATA_UPLOAD_MAX_NUMBER_FILES = 2_000

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
