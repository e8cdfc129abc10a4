"""Encrypts secrets at rest, under a key derived from the installation's secret key."""

import base64

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac

from toolhub.contracts import ToolError


def _cipher() -> MultiFernet:
    keys = (
        salted_hmac("toolhub.secrets", "fernet", secret=secret, algorithm="sha256").digest()
        for secret in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    )
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys])


def encrypt(value: str) -> str:
    return _cipher().encrypt(value.encode()).decode()


def decrypt(ciphertext: str) -> str:
    try:
        return _cipher().decrypt(ciphertext).decode()
    except InvalidToken:
        raise ToolError(
            "A secret was stored under another secret key. An admin must restore that key or enter the secret again."
        ) from None


def holds(ciphertext: str, value: str) -> bool:
    """Whether this is the value's ciphertext, under a key that is still known."""
    try:
        return decrypt(ciphertext) == value
    except ToolError:
        return False
