"""Django settings. Users set only the TOOLHUB_* variables, none of which is required."""

from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
from django.http.request import split_domain_port

from toolhub_site import environment

django_stubs_ext.monkeypatch()

TOOLHUB_HOME = environment.home()
TOOLHUB_PUBLIC_URL = environment.public_url()
TOOLHUB_LOG_DAYS = environment.number("TOOLHUB_LOG_DAYS", 30)

DEBUG = False
SECRET_KEY = environment.secret_key(TOOLHUB_HOME)
DATABASES = {"default": environment.database(TOOLHUB_HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

_public = urlsplit(TOOLHUB_PUBLIC_URL)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", split_domain_port(_public.netloc)[0]]
CSRF_TRUSTED_ORIGINS = [TOOLHUB_PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public.scheme == "https"
# Cookies ignore the port, so Django's usual names would collide with any other project on localhost.
SESSION_COOKIE_NAME = "toolhub_session"

INSTALLED_APPS = [
    "unfold",
    # `urls` imports the admin, so commands and processes that only serve calls never load it.
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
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

_package = Path(__file__).resolve().parent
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

UNFOLD = {"SITE_TITLE": "Toolhub", "SITE_HEADER": "Toolhub", "SITE_URL": None}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
    },
}
