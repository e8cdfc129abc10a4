"""Try it: one call through the real pipeline, from a form made of the tool's schema."""

import json
import time
from html import escape

from asgiref.sync import async_to_sync
from django.db import connection
from django.http import HttpResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from toolhub.admin.forms import Form
from toolhub.admin.offers import caller_of, principal_of
from toolhub.admin.parts import badge, block, card, columns, join, milliseconds, note, quiet, row
from toolhub.admin.registry import Nav, page
from toolhub.admin.visits import Visit
from toolhub.calls.access import Caller
from toolhub.calls.hub import Hub
from toolhub.calls.pipeline import call_tool
from toolhub.calls.refusals import Refusal, Unavailable
from toolhub.contracts import JsonObject, Principal, Result
from toolhub.models import Tenant

MAX_SHOWN = 200_000
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class _Page:
    """The host of a call that is tried: it waits for the end."""

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        pass


@page("try/", nav=Nav("Try it", "play_circle"), order=5)
def try_it(visit: Visit) -> HttpResponse:
    return visit.choose_tenant("Try it", "try_tool")


@page("toolhub/tenant/<int:tenant>/try/", tab="Try it", order=40)
def try_tool(visit: Visit, tenant: Tenant) -> HttpResponse:
    if tenant.deleted_at or tenant.suspended:
        return visit.show("Try it")
    principal, name = principal_of(visit, tenant), visit.asked("tool")
    offers = {each.name: each for each in caller_of(principal, tenant).offers()}
    options = "".join(f"<option{' selected' * (each == name)}>{escape(each)}</option>" for each in offers)
    chooser = visit.part("toolhub/chooser.html", options=SafeString(options))
    if name not in offers:
        advice = "Choose a tool. The call is real, and is logged under your name."
        return visit.show(
            "Try it", chooser, note(f"The tenant's keys cannot call that tool. {advice}" if name else advice)
        )
    declared = json.loads(offers[name].declaration)
    form = Form(declared["inputSchema"], visit, prefix="arguments", arguments=True)
    tried = form.submit(lambda arguments: _exchange(principal, tenant, name, arguments))
    caution = not offers[name].read_only and badge("This can change things", "warning")
    asking = form.card("Run", caution, title=name, about=declared["description"])
    return visit.show(
        "Try it", chooser, columns(asking, tried.result if tried else card("Result", quiet("Not run yet.")))
    )


def _exchange(principal: Principal, tenant: Tenant, name: str, arguments: JsonObject) -> SafeString:
    async def run() -> tuple[Result, float]:
        async with Hub.running() as hub:
            snapshot = await hub.directory.tenant(tenant.pk, at_least=tenant.version)
            if snapshot is None:
                raise Unavailable("The tenant was deleted.")
            began = time.monotonic()
            result = await call_tool(hub, Caller(principal, snapshot), name, arguments, _Page())
            return result, (time.monotonic() - began) * 1000

    connection.close()
    try:
        result, took = async_to_sync(run)()
    except (Refusal, Unavailable) as refusal:
        return card("Result", note(str(refusal), "danger"))
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    wire = {
        "content": result.content,
        "isError": result.is_error,
        "structuredContent": result.structured,
        "_meta": result.meta,
    }
    response = {"jsonrpc": "2.0", "id": 1, "result": {key: value for key, value in wire.items() if value is not None}}
    raw = format_html(
        '<details><summary class="th-link">Raw exchange</summary><br><div class="th-stack">{}</div></details>',
        join(_bounded(json.dumps(each, indent=2, ensure_ascii=False)) for each in (request, response)),
    )
    verdict = badge("Error", "danger") if result.is_error else badge("OK", "good")
    return card("Result", row(verdict, quiet(milliseconds(took))), *map(_content, result.content), raw)


def _content(part: JsonObject) -> SafeString:
    if part["type"] == "text":
        return _bounded(part["text"])
    if part["type"] == "image" and part.get("mimeType") in _PICTURES:
        return format_html(
            '<img alt="The picture in the result" src="data:{};base64,{}">', part["mimeType"], part["data"]
        )
    return quiet(f"The raw exchange has a part of the type {part['type']}.")


def _bounded(text: str) -> SafeString:
    cut = len(text) > MAX_SHOWN and quiet(f"The first {MAX_SHOWN:,} of {len(text):,} characters.")
    return join([block(text[:MAX_SHOWN], copy=True), cut])
