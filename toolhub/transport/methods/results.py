"""A tool's result in its wire form."""

from toolhub.contracts import JsonObject, Result


def on_the_wire(result: Result) -> JsonObject:
    wire: JsonObject = {"content": result.content, "isError": result.is_error}
    if result.structured is not None:
        wire["structuredContent"] = result.structured
    if result.meta:
        wire["_meta"] = result.meta
    return wire
