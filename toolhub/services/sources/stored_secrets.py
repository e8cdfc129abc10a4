"""Looks after a source's stored secrets: through an edit that leaves them out, and through an upgrade."""

import re
from dataclasses import replace

from toolhub.contracts import ToolError
from toolhub.guards.secrets import encryption, references
from toolhub.kinds import BUILT_IN, get_kind
from toolhub.models import Source
from toolhub.services.actors import SYSTEM
from toolhub.services.changes import assign, changing
from toolhub.services.inputs.sources import SourceInput

_SCHEME = re.compile(r"(?:Bearer|Basic|Token|ApiKey|Bot) +", re.IGNORECASE)


def with_kept_secrets(source: Source, wanted: SourceInput) -> SourceInput:
    """Complete an edit. An emptied secret value stays, and a token that replaces `Bearer …` keeps that word."""
    config, secrets = dict(wanted.config), dict(wanted.secrets)
    stored = dict(source.secrets.values_list("name", "ciphertext"))
    for field in references.named_value_fields(get_kind(source.kind).config_type):
        if not isinstance(config.get(field), dict):
            continue
        values = config[field] = dict(config[field])
        for key, old in (source.config.get(field) or {}).items():
            if not (isinstance(old, str) and isinstance(values.get(key), str) and references.refers(old)):
                continue
            choice, new = references.split_choice(values[key])
            if not new.strip():
                values[key] = new = old
            written = _SCHEME.match(old)
            name = old[written.end() if written else 0 :].removeprefix("${").removesuffix("}")
            readable = name in stored and encryption.key_of(stored[name])
            scheme = written or (readable and _SCHEME.match(encryption.decrypt(stored[name])))
            if not scheme:
                continue
            if new == old and secrets.get(name):
                given = secrets[name].strip()
                secrets[name] = given.removeprefix(scheme[0]) if written else _under(scheme[0], given)
            elif not references.refers(new):
                values[key] = references.with_choice(choice, _under(scheme[0], new.strip()))
    return replace(wanted, config=config, secrets=secrets)


def _under(scheme: str, token: str) -> str:
    return token if " " in token else scheme + token


def encrypt_older_settings() -> None:
    """Encrypt the values that an earlier release stored in the clear.

    The settings mean the same afterwards, so the source keeps its revision and everyone's credentials.
    """
    unchecked = Source.objects.filter(secrets_checked=False).exclude(kind__in=BUILT_IN)
    for pk in list(unchecked.values_list("pk", flat=True)):
        with changing(SYSTEM) as change:
            for source in unchecked.filter(pk=pk):
                try:
                    config, found = references.extract(get_kind(source.kind).config_type, source.config, source.name)
                except ToolError:
                    # Its kind is not installed at present.
                    continue
                for name, value in found.items():
                    ciphertext = encryption.encrypt(value, like=change.installation.key_check)
                    source.secrets.update_or_create(name=name, defaults={"ciphertext": ciphertext})
                assign(source, {"config": config, "secrets_checked": True})
                if found:
                    change.record("encrypted", f"settings of {source}", source.tenant, {"secrets": list(found)})
                    change.touch_users_of(source)
