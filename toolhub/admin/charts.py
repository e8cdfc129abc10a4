"""Figures, charts and the busiest tenants and tools, for the dashboard and for one tenant."""

import json
from datetime import timedelta

from django.utils import timezone
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import url
from toolhub.models import Tenant
from toolhub.services.reports.usage import UsageQuery, UsageRow, usage
from toolhub.web.parts import choices, columns, join, link, milliseconds, table

_PERIODS = {"2": "Since yesterday", "7": "7 days", "30": "30 days"}
_BUSIEST = 6


def period_choices(request: AdminRequest) -> SafeString:
    return choices(
        (label, request.with_query(days=days), int(days) == _days(request)) for days, label in _PERIODS.items()
    )


def usage_panel(request: AdminRequest, tenant: Tenant | None = None) -> SafeString:
    days, slug = _days(request), tenant.slug if tenant else ""

    def read(by: str) -> list[UsageRow]:
        return usage(
            request.actor, UsageQuery.model_validate({"by": by, "days": days, "tenant": slug, "limit": _BUSIEST})
        )

    def calls_url(**narrower: str) -> str:
        return url("calls", **{"tenant": slug, "since": start_of(days), **narrower})

    def busiest(by: str) -> SafeString:
        rows = [
            [
                link(each.group, calls_url(**{by: each.group})),
                link(f"{each.calls:,}", calls_url(outcome="any_that_ran", **{by: each.group})),
                link(f"{each.errors:,}", calls_url(outcome="any_error", **{by: each.group})) if each.errors else 0,
                milliseconds(each.mean_ms),
            ]
            for each in read(by)
        ]
        return table([by.title(), ">Calls", ">Errors", ">Mean time"], rows, title=f"Busiest {by}s", empty="No calls.")

    hourly = days == 2
    periods = read("hour" if hourly else "day")
    calls, errors = sum(each.calls for each in periods), sum(each.errors for each in periods)
    mean = milliseconds(sum(each.mean_ms * each.calls for each in periods) / calls) if calls else "–"
    figures = [
        ("Calls", f"{calls:,}", calls_url(outcome="any_that_ran")),
        ("Errors", f"{errors / calls:.1%}" if calls else "–", calls_url(outcome="any_error")),
        ("Refused", f"{sum(each.refused for each in periods):,}", calls_url(outcome="any_refusal")),
        ("Mean time", mean, calls_url(outcome="any_that_ran")),
    ]
    axis = {"times": [each.group for each in periods], "hourly": hourly, "log": url("calls", tenant=slug)}
    outcomes = [
        ["OK", "#6366f1", [each.calls - each.errors for each in periods]],
        ["Errors", "#f43f5e", [each.errors for each in periods]],
        ["Refused", "#f59e0b", [each.refused for each in periods]],
    ]
    times = [["Mean time in ms", "#14b8a6", [each.mean_ms if each.calls else None for each in periods]]]
    charts = [
        ("Calls", json.dumps(axis | {"type": "bar", "unit": "", "series": outcomes})),
        ("Latency", json.dumps(axis | {"type": "line", "unit": " ms", "series": times})),
    ]
    tables = columns(tenant is None and busiest("tenant"), busiest("tool"))
    return join([request.fragment("toolhub/usage.html", figures=figures, charts=charts), tables])


def start_of(days: int) -> str:
    """Return when a period of usage begins, as the log's filter takes it."""
    return f"{timezone.now() - timedelta(days=days - 1):%Y-%m-%d}T00:00"


def _days(request: AdminRequest) -> int:
    return int(request.param("days")) if request.param("days") in _PERIODS else 2
