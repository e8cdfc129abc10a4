"""Encrypts what a page needs again at a later request, so that it opens only in the context it was sealed for."""

import base64
import zlib

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac


def seal(content: bytes, context: str) -> str:
    return _cipher(context).encrypt(zlib.compress(content)).decode()


def unseal(sealed: str, context: str) -> bytes | None:
    """Return the content, or None if it was altered, or sealed for another context or under a forgotten key."""
    try:
        return zlib.decompress(_cipher(context).decrypt(sealed.encode()))
    except InvalidToken:
        return None


def _cipher(context: str) -> MultiFernet:
    secrets = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    keys = (salted_hmac("toolhub.pages", context, secret=each, algorithm="sha256").digest() for each in secrets)
    return MultiFernet([Fernet(base64.urlsafe_b64encode(each)) for each in keys])
