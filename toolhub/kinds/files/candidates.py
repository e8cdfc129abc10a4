"""Yields the files that a search reads, in path order."""

import errno
import os
import stat
from collections.abc import Iterator

from toolhub.guards.sandbox.paths import READ
from toolhub.guards.sandbox.walking import Walk
from toolhub.kinds.files.selection import Glob

#: A candidate is a path from the root, its descriptor, and its status. The descriptor is closed at the next one.
Candidate = tuple[str, int, os.stat_result]
#: Paths that were not searched, each with the reason.
Skipped = dict[str, str]


def walked(walk: Walk, glob: Glob | None, skipped: Skipped) -> Iterator[Candidate]:
    """Yield every regular file of a walk. Links are skipped, since their targets are found by their own paths."""
    for folder, prefix, names in walk.runs():
        for name in glob.matching(prefix, names) if glob else names:
            if name[-1] == "/":
                continue
            try:
                fd = os.open(name, READ, dir_fd=folder)
            except OSError as error:
                if error.errno not in (errno.ELOOP, errno.ENOENT):
                    skipped[prefix + name] = "unreadable"
                continue
            try:
                status = os.fstat(fd)
                if stat.S_ISREG(status.st_mode):
                    yield prefix + name, fd, status
            finally:
                os.close(fd)
