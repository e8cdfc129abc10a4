"""Chooses the names by which an export refers to secrets.

A secret's name is unique only within its source, but `apply` reads all names from one environment. Without renaming,
two secrets of one name would share a value, and a name that a tenant chose could read any variable of the person who
applies the file.
"""

import itertools

from toolhub.guards.secrets import encryption
from toolhub.models import Secret, Source


def exported_names() -> dict[int, dict[str, str]]:
    """Return, for each source's id, a mapping from stored names to exported names."""
    values: dict[str, str] = {}
    names: dict[int, dict[str, str]] = {}
    for secret in Secret.objects.select_related("source__tenant").defer("source__config").order_by("pk"):
        readable = encryption.key_of(secret.ciphertext)
        value = encryption.decrypt(secret.ciphertext) if readable else secret.ciphertext
        of_source = names.setdefault(secret.source_id, {})
        base = _confined(secret.name, secret.source)
        candidates = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(2)))
        name = next(each for each in candidates if values.get(each, value) == value and each not in of_source.values())
        values[name], of_source[secret.name] = value, name
    return names


def _confined(name: str, source: Source) -> str:
    """A tenant's secret takes the tenant's prefix, unless a manifest named it and nobody has changed the source."""
    tenant = source.tenant
    if tenant is None or tenant.declared.get("sources", {}).get(str(source.pk)) == source.revision:
        return name
    prefix = f"TENANT_{tenant.slug.upper().replace('-', '_')}__"
    return prefix + name.removeprefix(prefix)
