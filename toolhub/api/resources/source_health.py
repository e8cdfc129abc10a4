"""The health of a hosted server."""

from datetime import datetime

from toolhub.api.operations import operation
from toolhub.api.resources.sources import find_source
from toolhub.api.shapes import Output
from toolhub.models import Tenant
from toolhub.services.actors import Actor
from toolhub.services.sources.source_health import health_of


class ProtectionOut(Output):
    subject: str
    enforced: bool
    detail: str


class SourceHealth(Output):
    problem: str
    """Why the source could not be reached or loaded; empty when it could."""
    checked_at: datetime | None
    standard_error: dict[str, str]
    """What its command last wrote on this machine, by the tenant that it ran for."""
    protections: list[ProtectionOut]
    """How its command is confined on this machine."""


@operation("GET", "sources/<source>/health/", either_owner=True)
def get_source_health(actor: Actor, tenant: Tenant | None, source: str) -> SourceHealth:
    """Read what was last seen of a hosted server. This does not contact it."""
    health = health_of(actor, find_source(actor, tenant, source))
    return SourceHealth.of(health, protections=[ProtectionOut.of(each) for each in health.protections])
