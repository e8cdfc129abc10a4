"""Reads a database URL. Drivers get its parts and never the URL, so it cannot name a file, socket or second host."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, unquote, urlsplit

from toolhub.kinds.sql.statements import Dialect

_SCHEMES: dict[str, Dialect] = {"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}
_PORTS = {"postgres": 5432, "mysql": 3306}
#: This maps PostgreSQL's and MySQL's names for how strictly TLS is required.
_TLS_MODES = {
    "disable": "disable",
    "disabled": "disable",
    "prefer": "prefer",
    "preferred": "prefer",
    "require": "require",
    "required": "require",
    "no-verify": "require",
    "verify-ca": "verify-ca",
    "verify-full": "verify-full",
    "verify-identity": "verify-full",
}
#: Each option that sets the TLS mode, with the mode for each of its values.
_TLS_OPTIONS = {
    "sslmode": _TLS_MODES,
    "ssl": _TLS_MODES | {"true": "verify-full", '{"rejectunauthorized":true}': "verify-full", "false": "disable"},
    "sslaccept": {"strict": "verify-full", "accept-invalid-certs": "require"},
    "sslrootcert": {"system": "verify-full"},
}
_BY_STRICTNESS = ["", "disable", "prefer", "require", "verify-ca", "verify-full"]
#: These options tune another client's pool or label its connections, and mean nothing here.
_IGNORED = frozenset(
    {"applicationname", "connectionlimit", "connecttimeout", "pgbouncer", "pooltimeout", "statementcachesize", "supa"}
)
#: PostgreSQL's `options` holds settings, as in `-c search_path=shop` or `endpoint=ep-1`.
_SETTINGS = re.compile(r"(?: *+(?:-c *+|--)?[\w.-]++=(?:\\[^\0]|[^\\\0 ])*+)*+ *")
_OPTIONS = (
    "The only options that the URL may have are sslmode (disable, prefer, require, verify-ca or verify-full) and, for "
    "PostgreSQL, channel_binding, options, pgbouncer and schema. Remove or correct the others; a certificate goes in "
    "the field 'ca_certificate'"
)
_SHAPE = (
    "Give a URL such as postgres://user:password@host:5432/database or mysql://user:password@host/database, "
    "with one host. Percent-encode any of / ? # [ ] in the password, or give it in the field 'password'"
)


@dataclass(frozen=True, kw_only=True)
class Location:
    dialect: Dialect
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    database: str
    #: This is disable, prefer, require, verify-ca or verify-full. When it is empty, the address decides.
    tls: str = ""
    #: The remaining fields are PostgreSQL's alone.
    channel_binding: str = "prefer"
    options: str = ""
    schemas: tuple[str, ...] = ()


def locate(url: str) -> Location:
    """Parse a database URL. Raise ValueError with a message that repeats nothing of it."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port
    except ValueError:
        raise ValueError(_SHAPE) from None
    # SQLAlchemy's URLs name a driver after a plus sign.
    scheme = parts.scheme.partition("+")[0]
    if scheme == "sqlite":
        raise ValueError("Give a SQLite file in the field 'path', with no URL")
    user, database = unquote(parts.username or ""), unquote(parts.path[1:])
    plain_host = re.fullmatch(r"[\w.:-]+", parts.hostname or "")
    unescaped_password = "@" in parts.path + parts.query or parts.fragment
    if (
        scheme not in _SCHEMES
        or not (plain_host and user and database)
        or unescaped_password
        or "\0" in user + database + unquote(parts.password or "")
    ):
        raise ValueError(_SHAPE)
    dialect = _SCHEMES[scheme]
    location = Location(
        dialect=dialect,
        host=parts.hostname or "",
        port=port or _PORTS[dialect],
        user=user,
        password=unquote(parts.password or ""),
        database=database,
    )
    for name, value in parse_qsl(parts.query, keep_blank_values=True):
        location = _with_option(location, re.sub("[-_]", "", name.lower()), value)
    return location


def _with_option(location: Location, name: str, value: str) -> Location:
    word = value.lower().replace("_", "-")
    if mode := _TLS_OPTIONS.get(name, {}).get(word):
        return replace(location, tls=max(mode, location.tls, key=_BY_STRICTNESS.index))
    if name in _IGNORED or (name == "charset" and word in ("utf8", "utf8mb4")):
        return location
    if location.dialect == "postgres" and "\0" not in value:
        if name == "channelbinding" and word in ("disable", "prefer", "require"):
            return replace(location, channel_binding=word)
        if name == "options" and _SETTINGS.fullmatch(value):
            return replace(location, options=value)
        if name in ("schema", "currentschema", "searchpath") and all(names := [*map(str.strip, value.split(","))]):
            return replace(location, schemas=tuple(names))
    raise ValueError(_OPTIONS)
