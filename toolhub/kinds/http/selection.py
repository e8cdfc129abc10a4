"""Trims a JSON reply with a JMESPath expression."""

import json
import math
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathError
from pydantic import AfterValidator, Field

from toolhub.contracts import ToolError

_MAX_COPIES = 256
_CHAINS = {"pipe", "subexpression", "index_expression", "projection", "value_projection", "filter_projection"}


def _copies(node: Any) -> int:
    """How many copies of its input an expression could make: `[@, @] | [@, @]` makes four."""
    counts = [_copies(each) for each in node["children"] if isinstance(each, dict)]
    return math.prod(counts) if node["type"] in _CHAINS or node.get("value") == "map" else sum(counts) or 1


def _expression(text: str) -> str:
    try:
        if text and _copies(jmespath.compile(text).parsed) > _MAX_COPIES:
            raise ValueError("This expression could multiply the reply's size. Make it simpler")
    except (JMESPathError, RecursionError):
        raise ValueError("This is not a JMESPath expression, such as items[].{id: id, name: name}") from None
    return text


Selection = Annotated[str, Field(max_length=1000), AfterValidator(_expression)]


def select(expression: str, text: str) -> str:
    """A reply that is not JSON is delivered whole."""
    try:
        # Services write NaN and half an emoji. A strict parser would let such a reply through untrimmed.
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return text
    try:
        chosen = jmespath.search(expression, value)
    except (TypeError, ValueError, ArithmeticError):
        raise ToolError(
            "The request succeeded, but the tool's 'select' does not fit the reply. Tell an admin."
        ) from None
    text = chosen if isinstance(chosen, str) else json.dumps(chosen, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()
