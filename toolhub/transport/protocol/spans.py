"""A span for each MCP request, by OpenTelemetry's conventions for MCP."""

from collections.abc import Awaitable, Callable
from typing import Any

from toolhub.calls import content
from toolhub.contracts import JsonObject
from toolhub.runtime import tracing
from toolhub.transport.protocol.messages import Request, as_rpc_error


async def in_span(answer: Callable[[Request], Awaitable[JsonObject]], request: Request) -> JsonObject:
    tracing.tracer()
    from opentelemetry import trace

    target = _target(request)
    attributes = target | {
        "mcp.method.name": request.method,
        "mcp.protocol.version": request.version,
        "jsonrpc.request.id": str(request.id)[:100],
        "toolhub.tenant": request.caller.tenant.slug,
    }
    name = " ".join([request.method, *target.values()])
    with tracing.span(name, attributes, kind=trace.SpanKind.SERVER, **_parent_options(request.meta)) as span:
        try:
            result = await answer(request)
        except Exception as cause:
            error = as_rpc_error(cause)
            span.set_attribute("rpc.response.status_code", str(error.code))
            tracing.fail(span, str(error.code))
            raise error from None
        if result.get("isError"):
            tracing.fail(span, "tool_error")
        return result


def _target(request: Request) -> dict[str, str]:
    """Return the span's tool or prompt name, but only if that exists, since any other is the caller's own text."""
    name = request.params.get("name", "")
    if request.method == "tools/call" and request.caller.find(name):
        return {"gen_ai.tool.name": name}
    if request.method == "prompts/get" and any(each["name"] == name for each in content.prompt_list(request.caller)):
        return {"gen_ai.prompt.name": name}
    return {}


def _parent_options(meta: JsonObject) -> dict[str, Any]:
    """Choose the span's parent.

    If the message names a trace, that is the parent, and the HTTP request becomes a link.
    """
    from opentelemetry import propagate, trace

    carried = propagate.extract(
        {name: meta[name] for name in ("traceparent", "tracestate") if type(meta.get(name)) is str}
    )
    if not trace.get_current_span(carried).get_span_context().is_valid:
        return {}
    carrier = trace.get_current_span().get_span_context()
    return {"context": carried, "links": [trace.Link(carrier)] if carrier.is_valid else []}
