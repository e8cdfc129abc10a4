"""The first page: what needs attention, and how much is called."""

from collections.abc import Iterator

from django.http import HttpResponse

from toolhub.admin.charts import period_choices, usage_panel
from toolhub.admin.parts import button, url
from toolhub.admin.registry import CHECKS, Nav, Notice, attention, page
from toolhub.admin.visits import Visit
from toolhub.services.disk_space import disks
from toolhub.services.usage import UsageQuery, usage

_FAILING_SHARE, _FAILING_AT_LEAST = 0.25, 10


@page("", nav=Nav("Dashboard", "monitoring"), order=0)
def index(visit: Visit) -> HttpResponse:
    found = sorted((notice for check in CHECKS for notice in check(visit)), key=lambda each: each.level != "danger")
    notices = found and visit.part("toolhub/notices.html", notices=found)
    if visit.tenants().exists():
        new = visit.actor.platform and button("New tenant", url("add_tenant"), style="primary", symbol="add")
        return visit.show("Dashboard", notices, usage_panel(visit), actions=[period_choices(visit), new])
    return visit.show("Welcome to Toolhub", visit.part("toolhub/welcome.html"), notices)


@attention
def low_disks(visit: Visit) -> Iterator[Notice]:
    for disk in disks() if visit.actor.platform else ():
        if disk.warning:
            yield Notice(disk.warning, url("calls"), "danger" if disk.full else "warning")


@attention
def failing_tools(visit: Visit) -> Iterator[Notice]:
    tools = usage(visit.actor, UsageQuery(by="tool", days=2, limit=500))
    failing = [each for each in tools if each.errors >= max(_FAILING_AT_LEAST, each.calls * _FAILING_SHARE)]
    for each in failing[:3]:
        text = f"{each.group} failed {each.errors:,} of its {each.calls:,} calls since yesterday."
        yield Notice(text, url("calls", tool=each.group), "danger")
