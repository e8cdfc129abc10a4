"""Renames the tools whose names some hosts refuse, and keeps each former name as an alias."""

import hashlib
import re
from fnmatch import fnmatchcase
from typing import Any

from django.db import migrations, models

OWN_NAMES = ("get_job", "cancel_job", "search_tools", "call_tool", "call_read_only_tool", "read_result")


def rename(apps: Any, schema_editor: Any) -> None:
    tools, grants = apps.get_model("toolhub", "Tool").objects, apps.get_model("toolhub", "Grant").objects
    # The names of prompts and resources hold a colon, and no model is given them.
    refused = tools.filter(public_name__regex=r"^[0-9-]|\.").exclude(public_name__contains=":")
    for tool in list(refused.only("public_name", "source").order_by("pk")):
        tool.alias = tool.public_name
        name = re.sub(r"^(?=[0-9-])", "tool_", tool.alias).replace(".", "_")
        beside = grants.filter(tenant__in=grants.filter(tool=tool).values("tenant"))
        is_taken = (
            tools.filter(source=tool.source_id, public_name=name).exists()
            or beside.filter(models.Q(name=name) | models.Q(tool__public_name=name)).exists()
        )
        if is_taken or name in OWN_NAMES or len(name) > 60:
            name = f"{name[:51]}_{hashlib.sha256(tool.alias.encode()).hexdigest()[:8]}"
        tool.public_name = name
        tool.save(update_fields=["public_name", "alias"])
    for key in apps.get_model("toolhub", "ApiKey").objects.exclude(tenant=None):
        if key.tools and (narrowed := _no_wider(key.tools, grants.filter(tenant=key.tenant_id))) != key.tools:
            key.tools = narrowed
            key.save(update_fields=["tools"])


def _no_wider(patterns: list[str], grants: Any) -> list[str]:
    """Replace a pattern that would gain a renamed tool by the tools that it matched before."""
    rows = grants.values_list("tool__source__name", "tool__name", "name", "tool__alias", "tool__public_name")
    tools = [(f"{source}/{tool}", own or alias or public, own or public) for source, tool, own, alias, public in rows]
    kept = []
    for pattern in patterns:
        before = [path for path, former, _ in tools if fnmatchcase(path, pattern) or fnmatchcase(former, pattern)]
        gains = any(fnmatchcase(name, pattern) and path not in before for path, _, name in tools)
        # A key with no patterns would allow every tool, so one that matched nothing becomes a path of no source.
        kept += (before or [f"/{pattern}"]) if gains else [pattern]
    return kept


class Migration(migrations.Migration):
    dependencies = [("toolhub", "0008_source_failures")]

    operations = [
        migrations.AddField("tool", "alias", models.CharField(blank=True, db_default="", default="", max_length=60)),
        migrations.RunPython(rename, migrations.RunPython.noop),
    ]
