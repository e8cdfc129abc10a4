"""Decides what a confined child may use, and says what this system enforces."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from django.conf import settings

from toolhub.contracts import ToolError
from toolhub.guards.children import keeper, landlock, programs, seccomp
from toolhub.guards.children.config import ChildConfig

#: These commands hand the work to a service outside the confinement.
CONTAINER_COMMANDS = ("docker", "docker-compose", "podman", "nerdctl")
_UNCONFINED = "A platform admin must set `unconfined: true` to run it with all the rights of Toolhub's user."

# This leaves out most of /etc, /usr and /opt, which also hold services' passwords and people's applications.
_SYSTEM = """
    /bin /sbin /lib* /usr/bin /usr/sbin /usr/lib* /usr/share /usr/include /nix/store
    /usr/local/bin /usr/local/lib* /usr/local/share /usr/local/include /home/linuxbrew/.linuxbrew/Cellar
    /etc/ld.so.* /etc/ld-musl* /etc/alternatives /etc/passwd /etc/group /etc/nsswitch.conf /etc/localtime /etc/timezone
    /etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols /etc/mime.types
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/openssl.cnf
    /etc/ca-certificates /etc/crypto-policies /etc/os-release /etc/debian_version /etc/fonts /etc/java* /etc/python3*
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version /proc/filesystems /proc/sys/vm
    /sys/devices/system/cpu /sys/kernel/mm/transparent_hugepage /dev/random /dev/urandom
"""
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full")
#: Port 0 reaches nothing: the C library "connects" to it to choose among a host's addresses.
_ALWAYS = (0, 53, 443)
_SCHEME_PORTS = {"http": 80, "ws": 80, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379}
_SCHEME_PORTS |= {"rediss": 6379, "mongodb": 27017, "mongodb+srv": 27017}
_URL = re.compile(r"(?<![a-z0-9+])([a-z0-9+]{1,20})://(?:[^/\s@]*@)?(?:\[[^\]/]*\]|[^/\s:?#]*)(?::(\d{1,5}))?")


@dataclass(frozen=True)
class Protection:
    subject: str
    enforced: bool
    detail: str


def obstacle() -> str | None:
    """Return why this system cannot confine a child, or None if it can."""
    version = landlock.version()
    if version < landlock.MOVING or os.uname().machine not in seccomp.MACHINES:
        return "This system cannot confine a program: that takes Linux 5.19 or later with Landlock, on x86-64 or ARM64."
    if version < landlock.TCP and _own_ports():
        return "This system cannot keep a program from Toolhub's database or Redis: that takes Linux 6.7 or later."
    return None


def enforcement(config: ChildConfig | None = None) -> list[Protection]:
    """Return what this machine enforces, for one source or for any that is confined."""
    watched = keeper.sees_descendants()
    memory = f"{config.memory_mb} MB" if config else "its memory_mb"
    limits = f"Ended above {memory} or {keeper.MAX_PROCESSES} processes."
    always = [
        Protection("Environment", True, "Its own variables, a private home, and where to find certificates."),
        Protection("Limits", watched, limits if watched else "Memory and processes are not limited on this system."),
        Protection(
            "Lifetime", True, f"{'All its processes end' if watched else 'Its process group ends'} with Toolhub."
        ),
    ]
    if config and config.unconfined:
        return [Protection("Confinement", False, "It is unconfined, with all the rights of Toolhub's user."), *always]
    if reason := obstacle():
        return [Protection("Confinement", False, f"{reason} {_UNCONFINED}"), *always]
    version = landlock.version()
    ports = ", ".join(map(str, _ports(config)[1:])) if config else "53, 443 and those in its settings"
    narrowed = f"Only to the ports {ports}, on any host; never those of Toolhub's database or Redis."
    tcp, udp = version >= landlock.TCP, version >= landlock.UDP
    return [
        Protection("Files", True, "Only installed programs, its private folders and its mounts; never Toolhub's home."),
        Protection("File modes", True, "It can change them only where it may write."),
        Protection("File times", False, "It can see whether a path exists, and set the times of its user's files."),
        Protection("Processes", True, "It cannot read another process's environment or memory."),
        Protection(
            "Signals", True, "Only to its own processes." if version >= landlock.SCOPES else "It can send none."
        ),
        Protection("Unix sockets", True, "Only its own." if version >= landlock.UNIX_SOCKETS else "It can open none."),
        Protection("TCP", tcp, narrowed if tcp else "It can connect anywhere. Narrowing TCP takes Linux 6.7."),
        Protection("UDP", udp, narrowed if udp else "It can send anywhere. Narrowing UDP takes Linux 7.2."),
        *always,
    ]


def require_confinable(config: ChildConfig) -> None:
    if (name := Path(config.command).name) in CONTAINER_COMMANDS:
        raise ToolError(f"'{name}' starts its container outside Toolhub's confinement. {_UNCONFINED}")
    if reason := obstacle():
        raise ToolError(f"{reason} {_UNCONFINED}")
    if taken := _own_ports().intersection(config.ports):
        raise ToolError(
            f"Port {min(taken)} is that of Toolhub's database or Redis, so a confined program cannot use it."
        )


def access(
    config: ChildConfig, needed: Iterable[Path], private: Sequence[Path], foreign_roots: Iterable[Path]
) -> landlock.Access:
    """Work out all that a child may use.

    `needed` are its own files. Raise ToolError for a mount that cannot be given.
    """
    own = _own_files()
    hidden = own | {_real(root) for root in foreign_roots}
    write = [_mounted(mount.path, own) for mount in config.mounts if mount.writable]
    read = [_mounted(path, own) for path in _named(config)]
    for path in _named(config):
        if _is_redirected(Path(path), write):
            raise ToolError(f"{path} passes through a link in a writable mount. Give the path that it leads to.")
    system = (Path(path) for pattern in _SYSTEM.split() for path in glob(pattern))
    unasked = {_real(path) for path in (*system, *needed, *_script(config, write))}
    read += [path for path in unasked if hidden.isdisjoint([path, *path.parents])]
    return {
        "version": landlock.version(),
        "read": [str(part) for path in read for part in _around(path, hidden)],
        "write": [*(str(part) for path in write for part in _around(path, hidden)), *map(str, private), *_DEVICES],
        "connect": _ports(config),
        "bind": config.ports,
    }


def beneath_mounts(config: ChildConfig, roots: Iterable[Path]) -> set[Path]:
    """Return the roots that `access` must cut out of the folders that were named."""
    folders = {_real(path) for path in _named(config)}
    return {root for root in map(_real, roots) if not folders.isdisjoint(root.parents)}


def _named(config: ChildConfig) -> list[str]:
    return [*(mount.path for mount in config.mounts), *filter(None, [config.cwd])]


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _mounted(given: str, own: Collection[Path]) -> Path:
    path = _real(given)
    if any(path.is_relative_to(each) for each in own):
        raise ToolError(f"{given} is part of Toolhub's own data, which a program may not use. Choose another folder.")
    if not os.path.exists(path):
        raise ToolError(f"The mount {given} does not exist on the server. Create it, or correct the path.")
    return path


def _is_redirected(path: Path, writable: Collection[Path]) -> bool:
    """Tell whether the program could have changed, in an earlier run, where the path leads."""
    path = Path(os.path.expanduser(path))
    links = (each for each in (path, *path.parents) if os.path.islink(each))
    return any(_real(link.parent).is_relative_to(folder) for link in links for folder in writable)


def _script(config: ChildConfig, writable: Collection[Path]) -> list[Path]:
    """Return the script's files. In `python server.py` or `java -jar server.jar`, the first argument is the program."""
    first = next((each for each in config.args if not each.startswith("-")), "")
    path = Path(os.path.expanduser(config.cwd), first)
    if path.is_absolute() and path.suffix in (".py", ".js", ".mjs", ".cjs", ".jar", ".sh") and os.path.isfile(path):
        return [each for each in (path, *programs.installation(_real(path))) if not _is_redirected(each, writable)]
    return []


def _around(path: Path, hidden: Collection[Path]) -> Iterator[Path]:
    """Cover a path without the hidden ones below it. Landlock can only allow, so this yields all their siblings."""
    below = [each for each in hidden if path in each.parents]
    if not below:
        yield path
        return
    with contextlib.suppress(OSError):
        for entry in path.iterdir():
            if entry not in below and not entry.is_symlink():
                yield from _around(entry, below)


def _own_files() -> set[Path]:
    files = {_real(settings.TOOLHUB_HOME)}
    database = settings.DATABASES["default"]
    if "sqlite" in str(database["ENGINE"]):
        files |= {Path(f"{_real(str(database['NAME']))}{end}") for end in ("", "-wal", "-shm", "-journal")}
    return files


def _own_ports() -> set[int]:
    ports = _ports_in(settings.TOOLHUB_REDIS_URL)
    database = settings.DATABASES["default"]
    if "postgresql" in str(database["ENGINE"]):
        given = dict(database["OPTIONS"]).get("port") or database["PORT"] or os.environ.get("PGPORT") or 5432
        ports.update(map(int, re.findall(r"\d+", str(given))))
    return ports


def _ports_in(text: str) -> set[int]:
    ports = (int(port) if port else _SCHEME_PORTS.get(scheme, 0) for scheme, port in _URL.findall(text))
    return {port for port in ports if 0 < port < 65536}


def _ports(config: ChildConfig) -> list[int]:
    named = _ports_in(" ".join([*config.args, *config.env.values()]))
    return sorted({*_ALWAYS, *config.ports, *named} - _own_ports())
