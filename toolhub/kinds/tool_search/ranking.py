"""Ranks one caller's tools for a query: by words, and by meaning too when the extra `semantic` is there."""

import functools
from collections.abc import Sequence
from itertools import chain

import bm25s
import numpy as np

from toolhub.contracts import ToolCard
from toolhub.kinds.tool_search.meaning import Meaning
from toolhub.kinds.tool_search.words import has_unspaced_script, spaced, terms
from toolhub.wording import skeleton

#: The best match by words adds this much to a cosine similarity.
WORD_WEIGHT = 0.15


class Ranking:
    def __init__(self, cards: Sequence[ToolCard], tenant_id: int, *, by_meaning: bool) -> None:
        self._by_name = {skeleton(card.name): index for index, card in enumerate(cards)}
        self._words = bm25s.BM25()
        # Tools share most of their words, so each is split and stemmed once.
        terms_of = functools.cache(terms)
        # The name counts twice. The empty term keeps a tool with no words in the index.
        texts = [["", *chain.from_iterable(map(terms_of, f"{card.name} {card.text}".split()))] for card in cards]
        self._words.index(texts, show_progress=False)
        self._count = len(cards)
        self.meaning = Meaning([_passages(card) for card in cards], tenant_id) if by_meaning else None

    def best(self, query: str, limit: int) -> list[int]:
        """Return the indexes of the best cards. By words alone, a tool that shares none with the query is left out."""
        asked = terms(query)
        scores = self._words.get_scores(asked) if asked else np.zeros(self._count)
        similarities = self.meaning.similarities(query) if self.meaning else None
        if similarities is not None:
            # The default model knows only English, so in Chinese the words decide.
            weight = 1 if has_unspaced_script(query) else WORD_WEIGHT
            scores = 1 + similarities + weight * scores / max(scores.max(), 1e-9)
        if (named := self._by_name.get(skeleton(query.strip()))) is not None:
            scores[named] = np.inf
        return [int(index) for index in np.argsort(-scores, kind="stable")[:limit] if scores[index] > 0]


def _passages(card: ToolCard) -> list[str]:
    return [f"{spaced(card.name)}: {card.description}", *card.examples]
