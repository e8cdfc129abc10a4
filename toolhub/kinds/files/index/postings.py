"""Stores which trigrams each piece of a file holds, in Tantivy.

A large file holds nearly every trigram somewhere, so it is indexed in pieces of whole lines. Only
a set of hashes is kept of a piece: no text, no order and no name.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import stringzilla  # type: ignore[import-not-found]
import tantivy
from numpy.typing import NDArray

from toolhub.kinds.files.index.needs import Need

_PIECE_BYTES = 64_000
_LONG_LINE_BYTES = 1_000_000
_WRITER_BYTES = 60_000_000
#: More trigrams of one text narrow no further.
_MAX_TRIGRAMS = 40
#: Tantivy takes text, so a hash of 20 bits is spelled as one of the 2**20 characters from here on.
_FIRST_CHARACTER = 0x10000
_Hashes = NDArray[np.uint32]

_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_unsigned_field("file", indexed=True, fast=True)
    .add_text_field("trigrams", tokenizer_name="characters", index_option="basic")
    .build()
)


class Writer:
    def __init__(self, folder: Path) -> None:
        index = tantivy.Index(_SCHEMA, str(folder))
        index.register_tokenizer("characters", tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.ngram(1, 1)).build())
        self._writer = index.writer(_WRITER_BYTES, 1)

    def add(self, number: int, blocks: Iterable[bytes]) -> None:
        for hashes in _pieces(blocks):
            piece = tantivy.Document()
            piece.add_unsigned("file", number)
            piece.add_text("trigrams", _spelled(hashes))
            self._writer.add_document(piece)

    def finish(self, without: list[int]) -> None:
        self._writer.delete_documents_by_query(tantivy.Query.term_set_query(_SCHEMA, "file", without))
        self._writer.commit()
        self._writer.wait_merging_threads()


class Reader:
    def __init__(self, folder: Path) -> None:
        index = tantivy.Index.open(str(folder))
        index.config_reader("manual")
        self._searcher = index.searcher()

    def count(self, need: Need) -> int:
        """How many pieces may hold what is needed. Far quicker than naming their files."""
        return int(self._searcher.search(_query(need), 1).count)  # type: ignore[attr-defined]

    def files(self, need: Need, count: int) -> set[int]:
        hits = self._searcher.search(_query(need), count, count=False, order_by_field="file").hits if count else []
        return {number for number, _ in hits}


def _query(need: Need) -> tantivy.Query:
    if isinstance(need, bytes):
        terms = _spelled(_hashes(need))[:_MAX_TRIGRAMS]
        every, parts = True, [tantivy.Query.term_query(_SCHEMA, "trigrams", each, "basic") for each in terms]
    else:
        every, parts = need.every, [_query(each) for each in need.parts]
    return tantivy.Query.boolean_query([(tantivy.Occur.Must if every else tantivy.Occur.Should, q) for q in parts])


def _pieces(blocks: Iterable[bytes]) -> Iterator[_Hashes]:
    held, earlier = b"", _hashes(b"")
    for block in blocks:
        held += stringzilla.utf8_uncased_fold(block)
        while end := held.find(b"\n", _PIECE_BYTES) + 1:
            yield _hashes(held[:end], earlier)
            held, earlier = held[end:], earlier[:0]
        if len(held) > _LONG_LINE_BYTES:
            held, earlier = held[-2:], _hashes(held, earlier)
    yield _hashes(held, earlier)


def _hashes(text: bytes, earlier: _Hashes | None = None) -> _Hashes:
    """The distinct hashes of a text's trigrams, with the earlier ones."""
    # Each word overlaps the next by three bytes, and the multiplier's zero byte shifts the fourth out.
    words = np.ndarray(max(0, len(text) - 2), "<u4", text + b"\0", strides=(1,))
    hashes: _Hashes = words * np.uint32(0x3779B100) >> np.uint32(12)
    if earlier is not None and len(earlier):
        hashes = np.concatenate([hashes, earlier])
    hashes.sort()
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])


def _spelled(hashes: _Hashes) -> str:
    return (hashes + np.uint32(_FIRST_CHARACTER)).tobytes().decode("utf-32")
