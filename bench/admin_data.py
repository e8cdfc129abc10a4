"""Fills an empty installation with 1,000 tenants, 2,000 tools and a month of calls. Django must be set up."""

import random
import time

from django.contrib.auth.models import User
from django.db import connection, transaction

from toolhub.calls.log_rows import Entry, store
from toolhub.models import Change, Grant, Membership, SandboxRoot, Tenant, Tool
from toolhub.services import keys, sources
from toolhub.services.actors import SYSTEM
from toolhub.services.source_drafts import draft_source, load_tools

TENANTS, SOURCES, TOOLS_IN_A_SOURCE = 1000, 20, 100
_SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string", "description": "The record's id."}, "limit": {"type": "integer"}},
    "required": ["id"],
}


def fill(calls: int) -> None:
    """The first tenant has every tool and a fifth of the calls; each other has 40 tools."""
    chance = random.Random(1)
    for source in range(SOURCES):
        tool = {"description": "Look up one record by its id, and answer all its fields.", "input_schema": _SCHEMA}
        tools = {f"get_{source}_{n}": tool | {"path": f"/records{n}/{{id}}"} for n in range(TOOLS_IN_A_SOURCE)}
        settings = {"kind": "http", "base_url": "http://127.0.0.1:9", "allow_private_network": True, "tools": tools}
        draft = draft_source(SYSTEM, f"api{source}", settings)
        sources.save_source(SYSTEM, draft, load_tools(draft))
    tools = list(Tool.objects.filter(source__kind="http").select_related("source"))
    callers = []
    with transaction.atomic():
        tenants = Tenant.objects.bulk_create(Tenant(slug=f"team-{n:04}", name=f"Team {n}") for n in range(TENANTS))
        for tenant in tenants:
            granted = tools if tenant is tenants[0] else chance.sample(tools, 40)
            Grant.objects.bulk_create(Grant(tenant=tenant, tool=tool) for tool in granted)
            callers.append((tenant.pk, keys.create_key(SYSTEM, tenant, {"name": "ci"}).key.pk, list(map(str, granted))))
        for root in SandboxRoot.objects.bulk_create(SandboxRoot(tenant=tenant, name="files") for tenant in tenants):
            root.folder.mkdir(parents=True)
        Change.objects.bulk_create(
            Change(actor="bench", door="api", tenant=chance.choice(tenants), action="changed", subject="a setting")
            for _ in range(20_000)
        )
        User.objects.create(username="platform", is_superuser=True)
        Membership.objects.create(tenant=tenants[0], user=User.objects.create(username="tenant"), role="admin")

    month, now = 29 * 86400, time.time()
    for first in range(0, calls, 20_000):
        batch = []
        for number in range(first, min(first + 20_000, calls)):
            tenant, key, paths = callers[0] if number % 5 == 0 else chance.choice(callers)
            at, outcome = now - month * (1 - number / calls), "error" if chance.random() < 0.02 else "ok"
            arguments, took = '{"id":"INV-2041","limit":20}', chance.expovariate(1 / 40)
            batch.append(Entry(at, tenant, key, "ci", chance.choice(paths), arguments, outcome, duration_ms=took))
        store(batch, (), ())
    if connection.vendor == "postgresql":
        # As autovacuum would have by now.
        connection.cursor().execute("VACUUM ANALYZE")
