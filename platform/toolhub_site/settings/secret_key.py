"""Finds the secret key, and makes one on first use."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from toolhub_site.settings.environment import confidential

SHORTEST_SECRET_KEY = 16


def file(home: Path) -> Path | None:
    """Return the generated key's file; None when TOOLHUB_SECRET_KEY is set."""
    if confidential("TOOLHUB_SECRET_KEY"):
        return None
    path = home / "secret_key"
    if not path.exists():
        # Linking a finished file lets exactly one of several starting processes win.
        with tempfile.NamedTemporaryFile("w", dir=home) as draft, contextlib.suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path


def keys(path: Path | None) -> list[str]:
    """Return the secret key, then any that a rotation has yet to retire. A file holds one on each line."""
    try:
        found = path.read_text().split() if path else [confidential("TOOLHUB_SECRET_KEY")]
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot read {path}: {error.strerror}. Run Toolhub as its owner.") from None
    if not found or len(found[0]) < SHORTEST_SECRET_KEY:
        advice = "Restore it from a backup." if path else "Unset it to have one made."
        raise ImproperlyConfigured(
            f"{path or 'TOOLHUB_SECRET_KEY'} needs at least {SHORTEST_SECRET_KEY} characters. {advice}"
        )
    return [*found, old] if (old := confidential("TOOLHUB_OLD_SECRET_KEY")) else found
