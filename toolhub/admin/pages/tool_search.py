"""Lets an admin try a query as a tenant's hosts would."""

import json
from typing import Any

from django.http import HttpResponse

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import page
from toolhub.kinds.tool_search import why_words_alone
from toolhub.models import Tenant
from toolhub.services.tenants.trials import try_tool
from toolhub.web.parts import badge, code, note, search, table

_SHOWN = 10


@page("toolhub/tenant/<int:tenant>/search/", tab="Tool search", order=45)
def tool_search(request: AdminRequest, tenant: Tenant) -> HttpResponse:
    query = request.param("q")
    found: list[dict[str, Any]] = []
    if query:
        result = try_tool(request.actor, tenant, "search_tools", {"query": query[:2000], "limit": _SHOWN}).result
        found = [] if result.is_error else json.loads(result.text)
    rows = [
        [rank, code(each["name"]), each["description"][:300], each["read_only"] and badge("read-only")]
        for rank, each in enumerate(found, 1)
    ]
    advice = f"If a tool ranks too low, add example requests to its grant. {why_words_alone()}"
    if tenant.tool_mode != "search":
        advice = f"This tenant lists its tools. This shows what a search would find in search mode. {advice}"
    empty = "No tool shares a word with this query." if query else "Type what a model might want to do."
    return request.show(
        "Tool search",
        note(advice),
        search(query, "What do you want to do?"),
        table([">Rank", "Tool", "Description", ""], rows, empty=empty),
    )
