"""Stores which trigrams each piece of a file holds, in Tantivy.

A large file holds nearly every trigram somewhere, so it is indexed in pieces of whole lines. Only
a set of hashes is kept of a piece: no text, no order and no name.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import stringzilla  # type: ignore[import-not-found]
import tantivy
from numpy.typing import NDArray

from toolhub.kinds.files.index.needs import Combination, Need

_WRITER_BYTES = 60_000_000
#: Looking up more trigrams of one text narrows the search no further.
_MAX_TRIGRAMS = 40
#: Tantivy takes text, so a hash of 20 bits is spelled as one of the 2**20 characters from here on.
_FIRST_CHARACTER = 0x10000
#: A piece's id is its file's number times this, plus its position in the file.
_PLACES = 1 << 20
_Hashes = NDArray[np.uint32]
#: This maps each file's number to the positions of its pieces that may match, in order.
Found = dict[int, list[int]]

_SCHEMA = (
    tantivy.SchemaBuilder()
    .add_unsigned_field("file", indexed=True)
    .add_unsigned_field("piece", fast=True)
    .add_text_field("trigrams", tokenizer_name="characters", index_option="basic")
    .build()
)


class Writer:
    def __init__(self, folder: Path) -> None:
        index = tantivy.Index(_SCHEMA, str(folder))
        index.register_tokenizer("characters", tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.ngram(1, 1)).build())
        self._writer = index.writer(_WRITER_BYTES, 1)

    def add(self, number: int, stretches: Iterable[bytes]) -> None:
        for place, hashes in enumerate(_hashes_by_piece(stretches)):
            piece = tantivy.Document()
            piece.add_unsigned("file", number)
            piece.add_unsigned("piece", number * _PLACES + place)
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
        """Return an upper bound on the pieces that may match. This is far quicker than listing them."""
        if isinstance(need, Combination) and not need.every:
            return sum(map(self.count, need.parts))
        if isinstance(need, bytes) and len(need) == 2:
            return sum(self._searcher.doc_freq("trigrams", each) for each in _beginning_with(need))
        return int(self._searcher.search(_query(need), 1).count)  # type: ignore[attr-defined]

    def find(self, need: Need, count: int, among: list[int] | None = None) -> Found:
        # List the pieces that may match. `count` bounds them, since Tantivy reserves memory for every hit that is
        # asked for.
        query, found, count = _query(need), defaultdict(list), min(count, self._searcher.num_docs)
        if among is not None:
            query = _joined(True, [query, tantivy.Query.term_set_query(_SCHEMA, "file", among)])
        hits = self._searcher.search(query, count, count=False, order_by_field="piece").hits if count else []
        for piece, _ in reversed(hits):
            found[piece // _PLACES].append(piece % _PLACES)
        return found


def _query(need: Need) -> tantivy.Query:
    if isinstance(need, Combination):
        return _joined(need.every, [_query(each) for each in need.parts])
    if len(need) == 2:
        return tantivy.Query.term_set_query(_SCHEMA, "trigrams", list(_beginning_with(need)))
    terms = _spelled(_hashes(need))[:_MAX_TRIGRAMS]
    return _joined(True, [tantivy.Query.term_query(_SCHEMA, "trigrams", each, "basic") for each in terms])


def _beginning_with(pair: bytes) -> str:
    return _spelled(_hashes(pair + b"\0") ^ np.arange(128, dtype=np.uint32))


def _joined(every: bool, parts: list[tantivy.Query]) -> tantivy.Query:
    return tantivy.Query.boolean_query([(tantivy.Occur.Must if every else tantivy.Occur.Should, q) for q in parts])


def _hashes_by_piece(stretches: Iterable[bytes]) -> Iterator[_Hashes]:
    unended, hashes = b"", None
    for stretch in stretches:
        folded = unended + stringzilla.utf8_uncased_fold(stretch)
        # The line break gives the last two bytes of a file a trigram.
        hashes, unended = _hashes(folded + b"\n", hashes), folded[-2:]
        if folded.endswith(b"\n"):
            yield hashes
            unended, hashes = b"", None
    if hashes is not None:
        yield hashes


def _hashes(text: bytes, earlier: _Hashes | None = None) -> _Hashes:
    """Return the distinct hashes of a text's trigrams, together with the earlier ones.

    The third byte changes only the last seven bits, so 128 hashes cover all that can follow two bytes.
    """
    # Each word overlaps the next by three bytes, and the multiplier's zero bytes shift its last two out.
    words = np.ndarray(max(0, len(text) - 2), "<u4", text + b"\0", strides=(1,))
    within_a_line = np.frombuffer(text, np.uint8) != ord("\n")
    words = words[within_a_line[:-2] & within_a_line[1:-1]]
    hashes: _Hashes = words * np.uint32(0x9E370000) >> np.uint32(12) ^ words >> np.uint32(16) & np.uint32(127)
    if earlier is not None:
        hashes = np.concatenate([hashes, earlier])
    hashes.sort()
    return np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])


def _spelled(hashes: _Hashes) -> str:
    return (hashes + np.uint32(_FIRST_CHARACTER)).tobytes().decode("utf-32")
