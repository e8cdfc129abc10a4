"""How much room is left on the disks that Toolhub writes to."""

import os
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.db import connection

_MB, _GB = 2**20, 2**30


@dataclass(frozen=True)
class Disk:
    folder: Path
    #: Whether SQLite's file is on it.
    holds_database: bool
    size_bytes: int
    free_bytes: int
    #: Both are 0 on a file system that makes inodes as it needs them.
    inodes: int
    free_inodes: int

    @property
    def full(self) -> bool:
        return self.free_bytes < _MB // 4 or self.free_inodes == 0 < self.inodes

    @property
    def warning(self) -> str:
        """What to tell an admin when the disk is full or nearly so, and otherwise nothing."""
        # A twentieth of the disk, from 1 to 20 GB. A small disk is not low until three quarters are used.
        reserve = min(max(self.size_bytes // 20, _GB), 20 * _GB, self.size_bytes // 4)
        if self.free_bytes < reserve:
            left, advice = f"{self.free_bytes // _MB:,} MB are free", "Make room, or enlarge the disk."
            if self.holds_database:
                # SQLite uses the room of pruned rows again, but does not give it back to the disk.
                advice += " A lower TOOLHUB_LOG_DAYS slows the database's growth, but does not shrink its file."
        elif self.free_inodes < self.inodes // 20:
            left, advice = f"{self.free_inodes:,} more files fit", "Remove files or folders that are not needed."
        else:
            return ""
        return f"The disk of {self.folder} is {'full' if self.full else 'nearly full'}: {left}. {advice}"


def disks() -> list[Disk]:
    """The home folder's disk, and that of SQLite's file if it lies on another."""
    home = Path(settings.TOOLHUB_HOME)
    if connection.vendor != "sqlite":
        return [_measure(home, holds_database=False)]
    database = Path(connection.settings_dict["NAME"]).resolve().parent
    if database.stat().st_dev == home.stat().st_dev:
        return [_measure(home, holds_database=True)]
    return [_measure(home, holds_database=False), _measure(database, holds_database=True)]


def _measure(folder: Path, *, holds_database: bool) -> Disk:
    found = os.statvfs(folder)
    size, free = found.f_blocks * found.f_frsize, found.f_bavail * found.f_frsize
    return Disk(folder, holds_database, size, free, found.f_files, found.f_favail)
