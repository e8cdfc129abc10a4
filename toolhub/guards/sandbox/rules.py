"""Decides which paths of a root are out of reach."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from django.conf import settings

from toolhub.contracts import Root, ToolError
from toolhub.guards.sandbox.patterns import Patterns, escaped, folded
from toolhub.wording import quoted

#: A root's own patterns come after these, so `!.env.example` makes an exception.
DENIED_BY_DEFAULT = (
    *(".env", ".env.*", ".env[-_~]*", "*.env", ".envrc"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "ssh_host_*_key"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore"),
    *(".git", ".git-credentials", ".ssh", ".gnupg", ".aws", ".netrc", ".pgpass"),
)
DRAFT_PATTERN = ".toolhub-*.draft"


class Rules:
    """A root's deny patterns and extensions. Paths start at the root, and a folder's ends in a slash."""

    def __init__(self, root: Root) -> None:
        private = _private_paths()
        if not root.managed and any(root.path.is_relative_to(each) for each in private):
            raise ToolError(f"The root '{root.name}' lies in a folder that no root may reach. An admin must move it.")
        inside = [f"/{escaped(str(each.relative_to(root.path)))}" for each in private if each.is_relative_to(root.path)]
        self._denied = Patterns([*DENIED_BY_DEFAULT, *root.deny, DRAFT_PATTERN, *inside])
        self._endings = tuple(f".{each}" for each in root.extensions)
        #: A `.git` at one of these paths shows that the root is part of a checkout.
        self.checkouts_above = [] if root.managed else [str(each / ".git") for each in root.path.parents]
        self.home = os.stat(settings.TOOLHUB_HOME)

    def allows(self, path: str) -> bool:
        """Tell whether a path and all the folders above it are allowed.

        Use this for a path that no walk has reached.
        """
        above = (path[: end + 1] for end, character in enumerate(path) if character == "/")
        return self._has_extension(path) and not any(map(self._denied.verdict, (*above, path)))

    def allowed(self, prefix: str, names: list[str]) -> list[str]:
        """Return the allowed names among those of an allowed folder."""
        if denied := self._denied.verdicts(prefix, names):
            names = [name for name in names if not denied.get(name)]
        return list(filter(self._has_extension, names)) if self._endings else names

    def require(self, path: str, given: str, *, is_link: bool = False) -> None:
        """Refuse one step of a path if it is denied. For a link, only its target's extension counts."""
        if self._denied.verdict(path):
            raise denied(given)
        if not is_link and not self._has_extension(path):
            raise ToolError(f"{quoted(given)} is denied: this root allows only {', '.join(self._endings)} files.")

    def _has_extension(self, path: str) -> bool:
        return not self._endings or path.endswith("/") or folded(path).endswith(self._endings)


@functools.lru_cache(maxsize=256)
def rules_of(root: Root) -> Rules:
    return Rules(root)


def denied(given: str) -> ToolError:
    return ToolError(f"{quoted(given)} is denied by this root's rules. Only an admin can change them.")


def _private_paths() -> Sequence[Path]:
    """Return the paths that no root may reach: Toolhub's own files, and /proc, which shows its environment and
    memory.
    """
    paths = [settings.TOOLHUB_HOME, Path("/proc")]
    database = settings.DATABASES["default"]
    if "sqlite" in str(database["ENGINE"]):
        file = os.path.realpath(str(database["NAME"]))
        paths += [Path(file + ending) for ending in ("", "-wal", "-shm", "-journal")]
    return paths
