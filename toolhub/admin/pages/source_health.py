"""The health of a hosted server."""

from collections.abc import Iterator

from django.http import HttpResponse

from toolhub.admin.parts import badge, block, card, facts, table, url, when
from toolhub.admin.registry import Notice, attention, page
from toolhub.admin.visits import Visit
from toolhub.models import Source
from toolhub.services.refreshing import changes_by_itself
from toolhub.services.source_health import health_of


@page("toolhub/source/<int:source>/health/", tab="Health", order=60, shown_for=changes_by_itself)
def source_health(visit: Visit, source: Source) -> HttpResponse:
    health = health_of(visit.actor, source)
    state = badge("failing", "danger") if health.problem else badge("answering", "good")
    if not (health.problem or health.checked_at):
        state = badge("not tried yet")
    protections = [
        [each.subject, badge("enforced", "good") if each.enforced else badge("not enforced", "warning"), each.detail]
        for each in health.protections
    ]
    return visit.show(
        "Health",
        card("", facts({"State": state, "Seen": when(health.checked_at)}), health.problem and block(health.problem)),
        *(card(f"Standard error, for {slug}", block(text)) for slug, text in health.standard_error.items()),
        protections and table(["Subject", "State", "Detail"], protections, title="Confinement"),
        actions=[visit.action("Reload tools", url("reload_tools", source), symbol="refresh")],
    )


@attention
def failing_sources(visit: Visit) -> Iterator[Notice]:
    for pk, name in visit.rows(Source).filter(enabled=True).exclude(problem="").values_list("pk", "name")[:5]:
        yield Notice(f"The source {name} is failing.", url("source_health", pk), "danger")
