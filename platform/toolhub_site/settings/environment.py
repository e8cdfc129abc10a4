"""Reads the TOOLHUB_* variables, and makes the home folder and the secret key on first use."""

import contextlib
import ipaddress
import math
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
import platformdirs
from django.core.exceptions import ImproperlyConfigured

SHORTEST_SECRET_KEY = 16


def home() -> Path:
    path = Path(os.environ.get("TOOLHUB_HOME") or platformdirs.user_data_path("toolhub")).expanduser()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use {path} as TOOLHUB_HOME: {error.strerror}.") from None
    return path.resolve()


def secret_key(home: Path) -> str:
    if given := os.environ.get("TOOLHUB_SECRET_KEY"):
        if len(given) < SHORTEST_SECRET_KEY:
            raise ImproperlyConfigured(
                f"TOOLHUB_SECRET_KEY needs at least {SHORTEST_SECRET_KEY} characters. Unset it to have one made."
            )
        return given
    path = home / "secret_key"
    if not path.exists():
        # Linking a finished file lets exactly one of several starting processes win.
        with tempfile.NamedTemporaryFile("w", dir=home) as draft, contextlib.suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def public_url() -> str:
    url = os.environ.get("TOOLHUB_PUBLIC_URL", "").strip().rstrip("/") or "http://127.0.0.1:8000"
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path or parts.query:
        raise ImproperlyConfigured(
            "TOOLHUB_PUBLIC_URL must be a scheme and a host with no path, such as https://tools.example.com."
        )
    return url.lower()


def redis_url() -> str:
    url = os.environ.get("TOOLHUB_REDIS_URL", "").strip()
    if url and not url.startswith(("redis://", "rediss://")):
        raise ImproperlyConfigured("TOOLHUB_REDIS_URL must look like redis://:password@host:6379/0, or rediss://.")
    return url


def networks(name: str) -> list[str]:
    try:
        return [str(ipaddress.ip_network(each)) for each in os.environ.get(name, "").replace(",", " ").split()]
    except ValueError:
        raise ImproperlyConfigured(f"{name} must list addresses or networks, such as 127.0.0.1,10.0.0.0/8.") from None


def number(name: str, default: float) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (value := float(os.environ.get(name) or default)) < math.inf:
            return value
    raise ImproperlyConfigured(f"{name} must be a number of zero or more, such as {default:g}.")


def database(home: Path) -> dict[str, Any]:
    url = os.environ.get("TOOLHUB_DATABASE_URL")
    config: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": home / "toolhub.sqlite3"}
    if url:
        try:
            config = dict(dj_database_url.parse(url))
        except ValueError:
            config = {}
    if config.get("ENGINE") == "django.db.backends.sqlite3":
        # The file holds the call log, and the home folder may be one that others can read.
        os.close(os.open(config["NAME"], os.O_CREAT | os.O_RDONLY, 0o600))
        options = {"init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 20}
        return config | {"OPTIONS": options}
    if config.get("ENGINE") == "django.db.backends.postgresql":
        pool = {"min_size": 1, "max_size": int(number("TOOLHUB_DATABASE_POOL", 10)), "timeout": 10}
        return config | {"CONN_HEALTH_CHECKS": True, "OPTIONS": config.get("OPTIONS", {}) | {"pool": pool}}
    raise ImproperlyConfigured(
        "TOOLHUB_DATABASE_URL must look like postgres://user:password@host/name or sqlite:////path/to/file."
    )
