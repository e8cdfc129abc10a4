"""Takes a snapshot of a folder whose writers take no lock, such as a hosted program's."""

import time
from collections.abc import Callable

from toolhub.guards.sandbox import drafts
from toolhub.services.installation.backups.scanning import Scan, Snapshot
from toolhub.services.installation.backups.spool import Copy, Spool

_MAX_SCANS = 12
#: The pause outlasts the moment in which a program has removed a file and not yet written it again.
_PAUSE_SECONDS = 0.2


def snapshot_unlocked(spool: Spool, folder: int, path: str, skips: Callable[[str], bool]) -> tuple[Snapshot, list[str]]:
    """Scan until two scans agree. If none do, keep the most complete one. Also return what the admin must be told."""
    databases: dict[int, dict[str, Copy]] = {}
    best = previous = None
    changing: set[str] = set()
    for _ in range(_MAX_SCANS):
        settled = time.time() - drafts.SETTLED_SECONDS
        scan = Scan(spool, skips, databases=databases)
        scan.add(folder, path)
        idle = all(entry.status.st_ctime < settled for entry in scan.entries.values())
        changed: set[str] = {name for name, _ in _state(scan) ^ _state(previous)} if previous else set()
        if not scan.torn and (idle or (previous and not changed)):
            return scan.entries, _unreadable(scan)
        changing |= changed
        best, previous = max(scan, best or scan, key=_completeness), scan
        time.sleep(_PAUSE_SECONDS)
    assert best
    warnings = _unreadable(best)
    if best.torn:
        warnings.append(f"{_some(best.torn)} stayed open for writing, so the copy may end in the middle of a write.")
    if others := sorted(changing.difference(best.torn)):
        warnings.append(f"{_some(others)} kept changing. Each copy is whole, but they may not be of one moment.")
    return best.entries, warnings


def _state(scan: Scan) -> set[tuple[str, object]]:
    """A folder's own times do not count, because an SQLite journal alters them with each transaction."""
    return {
        (path, drafts.identity(entry.status) if entry.copy else entry.target) for path, entry in scan.entries.items()
    }


def _completeness(scan: Scan) -> tuple[int, int]:
    return len(scan.entries), -len(scan.torn)


def _unreadable(scan: Scan) -> list[str]:
    return [f"This user may not read {_some(scan.unreadable)}, so the backup lacks that."] if scan.unreadable else []


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")
