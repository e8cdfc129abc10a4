"""Fills an installation for `bench.admin`. Django must be set up. A run that is stopped goes on where it was."""

import time

from django.contrib.auth.models import User
from django.db import connection, transaction

from toolhub.models import ApiKey, Call, Change, Grant, Membership, SandboxRoot, Source, Tenant, Tool, Usage
from toolhub.services.actors import SYSTEM
from toolhub.services.inputs.sources import SourceInput
from toolhub.services.sources import sources
from toolhub.services.sources.drafts import draft_source, load_tools

#: At size 1.
TENANTS, SOURCES, CALLS, CHANGES = 1000, 20, 1_000_000, 20_000
TOOLS_IN_A_SOURCE, TOOLS_OF_A_TENANT, KEYS_OF_A_TENANT, DAYS = 100, 40, 10, 29
_HOUR, _DAY = Usage.Span.HOUR.value, Usage.Span.DAY.value
_SCHEMA = {
    "type": "object",
    "properties": {"id": {"type": "string", "description": "The record's id."}, "limit": {"type": "integer"}},
    "required": ["id"],
}


def fill(size: int) -> None:
    """The first tenant has every tool and a fifth of the calls; each other has 40 tools."""
    for number in range(Source.objects.filter(kind="http").count(), SOURCES * size):
        tool = {"description": "Look up one record by its id, and answer all its fields.", "input_schema": _SCHEMA}
        tools = {f"get_{number}_{n}": tool | {"path": f"/records{n}/{{id}}"} for n in range(TOOLS_IN_A_SOURCE)}
        settings = {"kind": "http", "base_url": "http://127.0.0.1:9", "allow_private_network": True, "tools": tools}
        draft = draft_source(SYSTEM, SourceInput.of_entry(f"api{number}", settings))
        sources.save_source(SYSTEM, draft, load_tools(draft))
    tool_ids = list(Tool.objects.filter(source__kind="http").values_list("pk", flat=True))
    for first in range(Tenant.objects.count(), TENANTS * size, 500):
        _add_tenants(range(first, first + 500), tool_ids)
    today, in_a_day = int(time.time()) // _DAY, CALLS * size // DAYS
    days = range((Call.objects.values_list("pk", flat=True).first() or 0) // in_a_day, DAYS)
    for day in days:
        _add_calls(size, (today - DAYS + day) * _DAY, range(day * in_a_day, (day + 1) * in_a_day))
    if days and connection.vendor == "postgresql":
        # As autovacuum would have by now.
        connection.cursor().execute("VACUUM ANALYZE")


@transaction.atomic
def _add_tenants(numbers: range, tool_ids: list[int]) -> None:
    tenants = Tenant.objects.bulk_create(Tenant(slug=f"team-{n:04}", name=f"Team {n}") for n in numbers)
    Grant.objects.bulk_create(
        Grant(tenant=tenant, tool_id=tool_ids[(n * 37 + k * 47) % len(tool_ids)])
        for n, tenant in zip(numbers, tenants, strict=True)
        for k in range(TOOLS_OF_A_TENANT if n else len(tool_ids))
    )
    ApiKey.objects.bulk_create(
        ApiKey(tenant=tenant, name=f"ci {k}", digest=f"{tenant}/{k}", hint="thk_none")
        for tenant in tenants
        for k in range(KEYS_OF_A_TENANT)
    )
    for root in SandboxRoot.objects.bulk_create(SandboxRoot(tenant=tenant, name="files") for tenant in tenants):
        root.folder.mkdir(parents=True, exist_ok=True)
    Change.objects.bulk_create(
        Change(actor="bench", origin="api", tenant=tenant, action="changed", subject=f"tenant {tenant}")
        for tenant in tenants * (CHANGES // TENANTS)
    )
    users = User.objects.bulk_create(User(username=f"person-{n}" if n else "tenant") for n in numbers)
    Membership.objects.bulk_create(
        Membership(tenant=tenant, user=user, role="admin") for tenant, user in zip(tenants, users, strict=True)
    )
    User.objects.get_or_create(username="platform", is_superuser=True)


@transaction.atomic
def _add_calls(size: int, start: int, numbers: range) -> None:
    """One day of the log, and its sums. In SQL, since the log's own writer would take ten times as long."""
    first_tenant, first_key = (model.objects.order_by("pk")[0].pk for model in (Tenant, ApiKey))
    time_of = "datetime(at, 'unixepoch')" if connection.vendor == "sqlite" else "to_timestamp(at)"
    run, many = connection.cursor().execute, TOOLS_IN_A_SOURCE
    run(f"""
        CREATE TEMPORARY TABLE made AS
        WITH RECURSIVE
          counted(n) AS (
            SELECT CAST({numbers[0]} AS bigint) UNION ALL SELECT n + 1 FROM counted WHERE n < {numbers[-1]}),
          mixed AS (SELECT n, (n * 48271 % 2147483647) * (n % 9973 + 1) % 2147483647 AS chance FROM counted),
          owned AS (SELECT *, CASE WHEN n % 5 = 0 THEN 0 ELSE chance % {TENANTS * size} END AS owner FROM mixed),
          picked AS (
            SELECT *, (owner * 37 + chance / 10007 % CASE owner WHEN 0 THEN 100000 ELSE {TOOLS_OF_A_TENANT} END * 47)
              % {SOURCES * size * many} AS t FROM owned)
        SELECT {start} + (n - {numbers[0]}) * {_DAY} / {len(numbers)} AS at, {first_tenant} + owner AS tenant,
          {first_key} + owner * {KEYS_OF_A_TENANT} + n / 5 % {KEYS_OF_A_TENANT} AS key_id,
          'api' || (t / {many}) || '/get_' || (t / {many}) || '_' || (t % {many}) AS tool,
          CASE chance / 13 % 50 WHEN 0 THEN 1 ELSE 0 END AS failed, chance % 797 / 10.0 AS took
        FROM picked""")
    run(f"""
        INSERT INTO toolhub_call (at, tenant_id, key_id, caller, tool, arguments, outcome, message, duration_ms, count)
        SELECT {time_of}, tenant, key_id, 'ci', tool, '{{"id":"INV-2041","limit":20}}',
          CASE failed WHEN 1 THEN 'error' ELSE 'ok' END, '', took, 1 FROM made""")
    everyone = f"{Usage.ALL_TENANTS} + 0"
    sums = [("tenant", _HOUR, "''"), (everyone, _HOUR, "''"), ("tenant", _DAY, "''")]
    for tenant, span, tool in (*sums, ("tenant", _DAY, "tool"), (everyone, _DAY, "tool")):
        run(f"""
            INSERT INTO toolhub_usage (tenant_id, span, start, tool, calls, errors, refused, total_ms, slowest_ms)
            SELECT {tenant}, {span}, at / {span} * {span}, {tool} || '', count(*), sum(failed), 0, sum(took), max(took)
            FROM made GROUP BY 1, 3, 4""")
    run("DROP TABLE made")
