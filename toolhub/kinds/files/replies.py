"""Bounds the lines of a reply."""

#: This is about 15,000 tokens, which is under what hosts pass on to a model.
MAX_REPLY_CHARACTERS = 60_000


class BoundedReply:
    """The lines of a reply, up to a size."""

    def __init__(self, room: int = MAX_REPLY_CHARACTERS) -> None:
        self.lines: list[str] = []
        self._room = room

    def add(self, line: str) -> bool:
        """Add a line, and return False if it does not fit."""
        self._room -= len(line) + 1
        if self._room >= 0:
            self.lines.append(line)
        return self._room >= 0

    def text(self, *notes: str) -> str:
        return "\n".join([*self.lines, *(f"[{note}]" for note in notes if note)])
