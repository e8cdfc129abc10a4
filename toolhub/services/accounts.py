"""Admin accounts."""

from django.contrib.auth.models import User
from django.utils.crypto import get_random_string

from toolhub.services.actors import SYSTEM
from toolhub.services.changes import changing

FIRST_ADMIN = "admin"


def new_password() -> str:
    return get_random_string(20, "abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789")


def ensure_first_admin() -> str | None:
    """In an installation with no account, make the first and answer its password."""
    if User.objects.exists():
        return None
    with changing(SYSTEM) as change:
        if User.objects.exists():
            return None
        password = new_password()
        User.objects.create_superuser(FIRST_ADMIN, password=password)
        change.record("created", f"account {FIRST_ADMIN}", None)
    return password
