"""Counts what files cost: their bytes, and the blocks and inodes that they take on a disk."""

from dataclasses import dataclass

BLOCK_BYTES = 4096
#: Any root may take this much disk beyond its quota, so that a quota of a few bytes still holds some files.
SPARE_BYTES = 64 * BLOCK_BYTES


@dataclass(frozen=True, slots=True)
class Space:
    """An amount of storage. It is negative where it stands for something that is removed."""

    #: The bytes that the files hold.
    size: int = 0
    #: The same in whole blocks. Every entry counts as at least one block, which pays for its inode.
    disk: int = 0
    entries: int = 0

    @classmethod
    def of_file(cls, size: int) -> "Space":
        """The space of a file or a link."""
        return cls(size, max(1, -(-size // BLOCK_BYTES)) * BLOCK_BYTES, 1)

    @classmethod
    def of_folders(cls, count: int) -> "Space":
        return cls(0, count * BLOCK_BYTES, count)

    @classmethod
    def of_entry(cls, name: str, size: int) -> "Space":
        """The space of an entry as a walk names it, where a folder's name ends in a slash."""
        return cls.of_folders(1) if name[-1] == "/" else cls.of_file(size)

    def __add__(self, other: "Space") -> "Space":
        return Space(self.size + other.size, self.disk + other.disk, self.entries + other.entries)

    def __sub__(self, other: "Space") -> "Space":
        return Space(self.size - other.size, self.disk - other.disk, self.entries - other.entries)

    @property
    def growth(self) -> "Space":
        """The parts of a change that are above zero."""
        return Space(max(0, self.size), max(0, self.disk), max(0, self.entries))

    def fits(self, limit: "Space") -> bool:
        return self.size <= limit.size and self.disk <= limit.disk and self.entries <= limit.entries
