"""Counts the values in JSON without decoding it. Each can take 200 bytes decoded, so size alone bounds too little."""

from collections.abc import Iterator

from toolhub.guards.fairness.turns import Share

_PIECE_BYTES = 2**16


def counts_by_piece(data: bytes | bytearray) -> Iterator[int]:
    """For each piece of the text, its commas and opening brackets. Those inside strings do not count."""
    start = in_string = 0
    while piece := bytes(data[start : start + _PIECE_BYTES]):
        start += _PIECE_BYTES
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"")
            # A backslash at the end escapes the first byte of the next piece.
            start += piece.endswith(b"\\")
            piece = piece.replace(b'\\"', b"")
        parts = piece.split(b'"') if b'"' in piece else [piece]
        outside = b"".join(parts[in_string::2])
        in_string = (in_string + len(parts) - 1) % 2
        yield len(outside) - len(outside.translate(None, b",[{"))


async def count_values(data: bytes, limit: int, share: Share) -> int:
    """About how many values there are. Counting takes turns with other tenants, and stops once it is past `limit`."""
    total = 0
    for count in counts_by_piece(data):
        total += count
        if total > limit:
            break
        await share.turn()
    return total
