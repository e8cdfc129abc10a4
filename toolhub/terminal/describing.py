"""Formats tools and results as text, for a person or a model."""

import json
from typing import Any

from mcp_types import CallToolResult, ContentBlock, EmbeddedResource, ResourceLink, TextContent, Tool
from pydantic import BaseModel


def is_read_only(tool: Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


def summary_of(tool: Tool) -> str:
    required = tool.input_schema.get("required", ())
    parameters = ", ".join(name + "?" * (name not in required) for name in tool.input_schema.get("properties", {}))
    mark = "" if is_read_only(tool) else "  [can change things]"
    description = (tool.description or "").strip().partition("\n")[0]
    return " ".join(f"{tool.name}({parameters})".split()) + f"{mark}\n    {description}".rstrip()


def text_of(result: CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: ContentBlock) -> str:
    match block:
        case TextContent():
            return block.text
        case EmbeddedResource():
            return getattr(block.resource, "text", f"[resource: {block.resource.uri}]")
        case ResourceLink():
            return f"[link: {block.uri}]"
    return f"[{block.type}: {block.mime_type}]"


def wire_form(value: BaseModel) -> dict[str, Any]:
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
