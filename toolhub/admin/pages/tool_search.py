"""Lets an admin try a query as a tenant's hosts would."""

import json
from typing import Any

from django.http import HttpResponse

from toolhub.admin.parts import badge, code, note, search, table
from toolhub.admin.registry import page
from toolhub.admin.visits import Visit
from toolhub.kinds.search import why_words_alone
from toolhub.models import Tenant
from toolhub.services.trials import try_tool

_SHOWN = 10


@page("toolhub/tenant/<int:tenant>/search/", tab="Tool search", order=45)
def tool_search(visit: Visit, tenant: Tenant) -> HttpResponse:
    query = visit.asked("q")
    found: list[dict[str, Any]] = []
    if query:
        result = try_tool(visit.actor, tenant, "search_tools", {"query": query[:2000], "limit": _SHOWN}).result
        found = [] if result.is_error else json.loads(result.text)
    rows = [
        [rank, code(each["name"]), each["description"][:300], each["read_only"] and badge("read-only")]
        for rank, each in enumerate(found, 1)
    ]
    advice = f"If a tool ranks too low, add example requests to its grant. {why_words_alone()}"
    if tenant.tool_mode != "search":
        advice = f"This tenant lists its tools. This shows what a search would find in search mode. {advice}"
    empty = "No tool shares a word with this query." if query else "Type what a model might want to do."
    return visit.show(
        "Tool search",
        note(advice),
        search(query, "What do you want to do?"),
        table([">Rank", "Tool", "Description", ""], rows, empty=empty),
    )
