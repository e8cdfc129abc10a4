"""The settings of an `openapi` source."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, model_validator

from toolhub.contracts import Config, JsonObject, Mark
from toolhub.guards.outbound.settings import OptionalUrl, web_address
from toolhub.kinds.http.calling import RoutedConfig
from toolhub.kinds.http.routes import AnyCaseMethod
from toolhub.kinds.http.selection import Selection

MAX_DOCUMENT_BYTES = 50_000_000


def _location(text: str) -> str:
    return web_address(text) if "://" in text else text


class ImportedTool(Config):
    description: str = ""
    """Replaces the document's description."""
    select: Selection = ""
    """A JMESPath expression that trims a JSON reply."""
    read_only: bool | None = None
    """Whether the tool changes nothing, whatever its method suggests."""
    slow: bool = False
    """Run the tool as a job."""


class _Document(Config):
    document: Annotated[str, AfterValidator(_location), Mark.ADDRESS] = ""
    """The document's URL or, for a platform admin, its path on the server."""
    document_text: Annotated[str, Mark.LONG_TEXT] = ""
    """Or the document itself, as JSON or YAML."""
    base_url: OptionalUrl = ""
    """The service's address, with any base path. By default, the document's first server."""
    operations: Annotated[list[str], Mark.TOOL_CHOICE] = []
    """Import only the operations of these names. With none chosen, all are imported."""
    tags: list[str] = []
    """Import only operations that have one of these tags. Test the connection to see them."""
    methods: list[AnyCaseMethod] = []
    """Import only operations of these methods."""
    confirm_read_only: list[str] = []
    """Names or patterns, such as list*, of the GET tools that you know to change nothing."""
    tools: dict[str, ImportedTool] = {}
    """Adjustments to imported tools, by name."""


class OpenApiConfig(RoutedConfig, _Document):
    main_fields: ClassVar = {
        "document": "https://api.example.com/openapi.json",
        "document_text": "",
        "base_url": "https://api.example.com/v1",
        "headers": "Authorization: Bearer your-token",
        "operations": "",
    }

    @model_validator(mode="after")
    def _one_document(self) -> Self:
        if bool(self.document) == bool(self.document_text):
            raise ValueError("Give either 'document' or 'document_text'")
        return self

    @property
    def document_is_url(self) -> bool:
        return "://" in self.document

    @classmethod
    def anchored(cls, data: Mapping[str, Any], folder: Path) -> JsonObject:
        document = data.get("document")
        if not document or not isinstance(document, str) or "://" in document or document.startswith("${"):
            return dict(data)
        return {**data, "document": str(folder / Path(document).expanduser())}

    def platform_only(self) -> list[str]:
        return super().platform_only() + (["document"] if self.document and not self.document_is_url else [])
