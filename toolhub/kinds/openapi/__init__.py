"""The kind `openapi`: a tool for each operation of a Swagger 2.0 or OpenAPI 3 document."""

import asyncio
import contextlib
import pickle
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
from yarl import URL

from toolhub.contracts import OverBudget, Placement, ToolError, ToolSpec
from toolhub.guards.compute.pool import TemporaryPool
from toolhub.guards.outbound.client import Origin
from toolhub.guards.outbound.service import Service
from toolhub.guards.outbound.settings import OutboundConfig, ServiceConfig
from toolhub.kinds.http.calling import RoutedKind
from toolhub.kinds.openapi.config import MAX_DOCUMENT_BYTES, OpenApiConfig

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
        from toolhub.kinds.openapi.importing import import_encoded

        config = self.config
        content = config.document_text.encode()
        if config.document:
            content = await (self._download() if config.document_is_url else asyncio.to_thread(_read, config.document))
        # Parsing a document and compiling its patterns hold the GIL. Sources are also loaded where no hub runs.
        with contextlib.closing(TemporaryPool(_IMPORT_MEMORY_BYTES)) as pool:
            try:
                encoded, self.notes = await pool.run(import_encoded, content, pickle.dumps(config), seconds=MAX_SECONDS)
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

    async def _download(self) -> bytes:
        """Download the document. The source's credentials are sent only if the service itself serves it."""
        config, url = self.config, URL(self.config.document)
        limits = config.model_dump(include=set(OutboundConfig.model_fields)) | {"max_reply_bytes": MAX_DOCUMENT_BYTES}
        if config.base_url and Origin.of(URL(config.base_url)) == Origin.of(url):
            home = url if url.user else URL(config.base_url)
            service = Service(config.model_copy(update=limits), str(home.with_path("/")), config.query)
        else:
            service = Service(ServiceConfig(**limits), str(url.with_path("/")))
        try:
            reply = await service.request("GET", url.raw_path_qs, repeatable=True)
        finally:
            service.close()
        if reply.status != 200:
            advice = " Credentials are sent only if base_url has the same host." if reply.status in (401, 403) else ""
            raise ToolError(f"The document's URL answered HTTP {reply.status}.{advice}")
        return reply.body


def _read(path: str) -> bytes:
    try:
        if not Path(path).is_file():
            raise ToolError(f"There is no file at {path}.")
        with open(path, "rb") as file:
            return file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise ToolError(f"Cannot read {path}: {error.strerror}.") from None


KIND = OpenApi
