"""Reads a document and the files that it refers to, from its own folder or its own origin and nowhere else."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from yarl import URL

from toolhub.contracts import ToolError
from toolhub.guards.compute.pool import TemporaryPool
from toolhub.guards.outbound.client import Origin
from toolhub.guards.outbound.service import Service
from toolhub.guards.outbound.settings import OutboundConfig, ServiceConfig
from toolhub.kinds.openapi.config import MAX_DOCUMENT_BYTES, OpenApiConfig
from toolhub.kinds.openapi.linking import Linked, link_document, link_files
from toolhub.wording import quoted

MAX_FILES = 5000
_AT_ONCE = 8
_BUNDLE = "Bundle it into one file."
_T = TypeVar("_T")


class ImportProcess:
    """The compute process of one import. Once closed, it starts again when it is next needed."""

    def __init__(self, memory_bytes: int, seconds: float) -> None:
        self._memory_bytes, self.seconds = memory_bytes, seconds
        self._pool: TemporaryPool | None = None

    async def run(self, function: Callable[..., _T], *arguments: Any) -> _T:
        self._pool = self._pool or TemporaryPool(self._memory_bytes)
        return await self._pool.run(function, *arguments, seconds=self.seconds)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = None


async def gather(config: OpenApiConfig, process: ImportProcess) -> tuple[bytes, dict[str, Linked]]:
    """Return the parsed document and its other files. Those may take as long in all as one step of the process."""
    home = config.document if config.document_is_url else Path(config.document).name
    content = config.document_text.encode()
    if config.document:
        content = await (_download(config) if config.document_is_url else asyncio.to_thread(_read, config.document))
    document, wanted = await process.run(link_document, content, home)
    files: dict[str, Linked] = {}
    if not wanted:
        return document, files
    try:
        with contextlib.closing(_Reader(config, MAX_DOCUMENT_BYTES - len(content))) as reader:
            async with asyncio.timeout(process.seconds):
                while names := sorted(set(wanted) - files.keys()):
                    if len(files) + len(names) > MAX_FILES:
                        raise ToolError(f"The document refers to more than {MAX_FILES:,} files. {_BUNDLE}")
                    if config.document_is_url:
                        # Such processes are few, so none is held while a server answers.
                        process.close()
                    read = await reader.read_all(names)
                    contents = {name: each for name, each in read.items() if isinstance(each, bytes)}
                    linked, wanted = await process.run(link_files, contents, home)
                    files |= read | linked
    except TimeoutError:
        raise ToolError(f"The document's other files take too long to read. {_BUNDLE}") from None
    return document, files


class _Reader:
    """Reads a document's other files. Each gives its content, or else the reason that it has none."""

    def __init__(self, config: OpenApiConfig, room: int) -> None:
        self._document, self._room = config.document, room
        # A redirect could lead away from the origin.
        self._service = _service(config, follow_redirects=False) if config.document_is_url else None

    async def read_all(self, names: list[str]) -> dict[str, bytes | str]:
        read: dict[str, bytes | str] = {}
        waiting = iter(names)

        async def work() -> None:
            for name in waiting:
                read[name] = await self._read(name)
                self._room -= len(read[name])
                if self._room < 0:
                    raise ToolError(f"The document and its files are larger than {MAX_DOCUMENT_BYTES:,} bytes.")

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(_AT_ONCE):
                    workers.create_task(work())
        except* ToolError as failures:
            raise failures.exceptions[0] from None
        return read

    def close(self) -> None:
        if self._service:
            self._service.close()

    async def _read(self, name: str) -> bytes | str:
        if self._service is None:
            return await asyncio.to_thread(_read_beside, self._document, name)
        reply = await self._service.request("GET", name, repeatable=True)
        # A passing fault must not take tools away, so it fails the import and the stored tools stay.
        if reply.status >= 500 or reply.status == 429:
            raise ToolError(f"The document's file {quoted(name)} answered HTTP {reply.status}. Try again later.")
        return reply.body if reply.status == 200 else f"answered HTTP {reply.status}"


def _service(config: OpenApiConfig, *, follow_redirects: bool) -> Service:
    """The document's origin. It is sent the source's credentials only if it is the service's origin too."""
    url = URL(config.document)
    limits = config.model_dump(include=set(OutboundConfig.model_fields)) | {"max_reply_bytes": MAX_DOCUMENT_BYTES}
    if config.base_url and Origin.of(URL(config.base_url)) == Origin.of(url):
        home, settings = url if url.user else URL(config.base_url), config.model_copy(update=limits)
        return Service(settings, str(home.with_path("/")), config.query, follow_redirects=follow_redirects)
    return Service(ServiceConfig(**limits), str(url.with_path("/")), follow_redirects=follow_redirects)


async def _download(config: OpenApiConfig) -> bytes:
    with contextlib.closing(_service(config, follow_redirects=True)) as service:
        reply = await service.request("GET", URL(config.document).raw_path_qs, repeatable=True)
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


def _read_beside(document: str, name: str) -> bytes | str:
    folder = Path(document).parent.resolve()
    try:
        path = (folder / name).resolve()
        return _read(str(path)) if path.is_relative_to(folder) else "leads out of the document's folder"
    except (ToolError, OSError, RuntimeError):
        return "is missing or cannot be read"
