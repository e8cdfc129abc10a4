"""The tool `search_tools`, which Toolhub itself offers to a caller in search mode."""

import asyncio
import importlib.util
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from django.conf import settings

from toolhub.contracts import CallContext, Config, JsonObject, Kind, Placement, ToolCard, ToolSpec

if TYPE_CHECKING:
    from toolhub.kinds.tool_search.ranking import Ranking

DEFAULT_LIMIT = 5
#: A tenant's keys may each see other tools. This many of their rankings are kept.
_RANKINGS = 8

SEARCH_TOOLS = ToolSpec(
    name="search_tools",
    description=(
        "Find tools for a task. Many more exist than are listed, so search before you decide that something "
        "cannot be done. Answers each tool's name, description and input schema, best first."
    ),
    input_schema={
        "type": "object",
        "properties": {
            "query": {"type": "string", "minLength": 1, "maxLength": 2000, "description": "What you want to do."},
            "limit": {"type": "integer", "minimum": 1, "maximum": 50, "description": "Default 5, at most 50."},
        },
        "required": ["query"],
    },
    read_only=True,
    open_world=False,
)


def why_words_alone() -> str:
    """Return why tools are ranked by words alone, or an empty text if they are ranked by meaning too."""
    if settings.TOOLHUB_EMBEDDING_MODEL == "off":
        return "Tools are ranked by words alone, since TOOLHUB_EMBEDDING_MODEL is off."
    if not all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        return "Tools are ranked by words alone. To rank by meaning too, run: pip install 'toolhub[semantic]'"
    return ""


class Search(Kind[Config]):
    title = "Tool search"
    built_in = True
    idle_seconds = 3600

    def __init__(self, config: Config, placement: Placement) -> None:
        super().__init__(config, placement)
        #: The rankings are keyed by the texts that they rank, so that one survives any change that leaves the tools
        #: alone.
        self._rankings: dict[tuple[str, ...], asyncio.Future[Ranking]] = {}

    async def list_tools(self) -> Sequence[ToolSpec]:
        return [SEARCH_TOOLS]

    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> str:
        cards = await context.toolhub.tool_cards()
        if not cards:
            return "[]"
        ranking = await self._ranking_of(cards)
        if ranking.meaning:
            await ranking.meaning.wait()
        return await context.in_thread(_answer, ranking, cards, arguments)

    async def _ranking_of(self, cards: Sequence[ToolCard]) -> "Ranking":
        texts = tuple(card.text for card in cards)
        ranking = self._rankings.pop(texts, None)
        # A failure is not cached, since its cause may have passed.
        if ranking is None or (ranking.done() and (ranking.cancelled() or ranking.exception())):
            ranking = asyncio.ensure_future(asyncio.to_thread(self._rank, cards))
        self._rankings[texts] = ranking
        if len(self._rankings) > _RANKINGS:
            del self._rankings[next(iter(self._rankings))]
        return await asyncio.shield(ranking)

    def _rank(self, cards: Sequence[ToolCard]) -> "Ranking":
        from toolhub.kinds.tool_search.ranking import Ranking

        return Ranking(cards, self.placement.tenant_id or 0, by_meaning=not why_words_alone())


def _answer(ranking: "Ranking", cards: Sequence[ToolCard], arguments: JsonObject) -> str:
    best = ranking.best(arguments["query"], arguments.get("limit", DEFAULT_LIMIT))
    return msgspec.json.encode([cards[index].describe() for index in best]).decode()


KIND = Search
