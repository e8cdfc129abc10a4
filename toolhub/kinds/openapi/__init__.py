"""The kind `openapi`: a tool for each operation of a Swagger 2.0 or OpenAPI 3 document."""

import asyncio
import contextlib
import pickle
from collections import Counter
from collections.abc import Sequence

import msgspec

from toolhub.contracts import OverBudget, Placement, ToolError, ToolSpec
from toolhub.kinds.http.calling import RoutedKind
from toolhub.kinds.openapi.config import OpenApiConfig

MAX_SECONDS = 100
_MAX_TAGS_NAMED = 100
_IMPORT_MEMORY_BYTES = 2 * 2**30


class OpenApi(RoutedKind[OpenApiConfig]):
    title = "OpenAPI document"
    config_type = OpenApiConfig

    def __init__(self, config: OpenApiConfig, placement: Placement) -> None:
        super().__init__(config, placement, config.base_url)

    async def list_tools(self) -> Sequence[ToolSpec]:
        # A process that only serves calls never needs the parser.
        from toolhub.kinds.openapi.gathering import ImportProcess, gather
        from toolhub.kinds.openapi.importing import import_encoded

        # Parsing a document and compiling its patterns hold the GIL. Sources are also loaded where no hub runs.
        with contextlib.closing(ImportProcess(_IMPORT_MEMORY_BYTES, MAX_SECONDS)) as process:
            try:
                document, files = await gather(self.config, process)
                encoded, self.notes = await process.run(import_encoded, document, files, pickle.dumps(self.config))
            except OverBudget:
                raise ToolError(
                    "The document takes too long or too much memory to import. Pick fewer operations, by tags."
                ) from None
        return await asyncio.to_thread(lambda: [ToolSpec(**msgspec.json.decode(each)) for each in encoded])

    async def check(self) -> str:
        """Also name the tags and methods, so that an admin can pick among them before saving."""
        tools = await self.list_tools()
        counts = Counter(tag for tool in tools for tag in tool.tags).most_common(_MAX_TAGS_NAMED)
        choice = ", ".join(f"{tag} ({count})" for tag, count in sorted(counts))
        return "\n".join([await self._reach(tools), f"By method and tag: {choice}.", *self.notes])


KIND = OpenApi
