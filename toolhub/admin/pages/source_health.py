"""The health of a hosted server."""

from collections.abc import Iterator

from django.http import HttpResponse
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import Notice, dashboard_check, page, url
from toolhub.kinds import BUILT_IN
from toolhub.models import Source
from toolhub.services.sources.refreshing import changes_by_itself
from toolhub.services.sources.source_health import health_of
from toolhub.web.parts import badge, block, card, facts, link, table, when


def health_badge(source: Source) -> SafeString:
    """Return a source's state, linked to its cause. It makes no query, and is empty where there is nothing to judge."""
    if source.kind in BUILT_IN or not source.enabled:
        return SafeString()
    return link(_state(source.problem, tried=bool(source.checked_at)), url("source_health", source))


def _state(problem: str, *, tried: bool) -> SafeString:
    if problem:
        return badge("failing", "danger")
    return badge("answering", "good") if tried else badge("not called yet")


@page("toolhub/source/<int:source>/health/", tab="Health", order=60, shown_for=changes_by_itself)
def source_health(request: AdminRequest, source: Source) -> HttpResponse:
    health = health_of(request.actor, source)
    state = _state(health.problem, tried=bool(health.checked_at))
    protections = [
        [each.subject, badge("enforced", "good") if each.enforced else badge("not enforced", "warning"), each.detail]
        for each in health.protections
    ]
    return request.show(
        "Health",
        card("", facts({"State": state, "Seen": when(health.checked_at)}), health.problem and block(health.problem)),
        *(card(f"Standard error, for {slug}", block(text)) for slug, text in health.standard_error.items()),
        protections and table(["Subject", "State", "Detail"], protections, title="Confinement"),
        actions=[request.post_button("Reload tools", url("reload_tools", source), symbol="refresh")],
    )


@dashboard_check
def failing_sources(request: AdminRequest) -> Iterator[Notice]:
    for pk, name in request.rows(Source).filter(enabled=True).exclude(problem="").values_list("pk", "name")[:5]:
        yield Notice(f"The source {name} is failing.", url("source_health", pk), "danger")
