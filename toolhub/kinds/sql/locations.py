"""Reads a database URL. Drivers get its parts and never the URL, so it cannot name a file, socket or second host."""

import re
from dataclasses import dataclass, field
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
    "verify-ca": "verify-full",
    "verify-full": "verify-full",
    "verify-identity": "verify-full",
}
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
    #: This is disable, prefer, require or verify-full. When it is empty, the address decides.
    tls: str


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
        or "\0" in user + database
    ):
        raise ValueError(_SHAPE)
    dialect = _SCHEMES[scheme]
    return Location(
        dialect=dialect,
        host=parts.hostname or "",
        port=port or _PORTS[dialect],
        user=user,
        password=unquote(parts.password or ""),
        database=database,
        tls=_tls_mode(parts.query),
    )


def _tls_mode(query: str) -> str:
    mode = ""
    for name, value in parse_qsl(query, keep_blank_values=True):
        value = value.lower().replace("_", "-")
        if name in ("sslmode", "ssl-mode") and value in _TLS_MODES:
            mode = _TLS_MODES[value]
        elif (name, value) != ("charset", "utf8mb4"):
            raise ValueError(
                "The only option that the URL may have is sslmode, as disable, prefer, require or verify-full. "
                "Remove the others; a certificate goes in the field 'ca_certificate'"
            )
    return mode
