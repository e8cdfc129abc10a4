"""Finds calls in the log."""

from typing import Annotated

from django.db.models import QuerySet
from pydantic import AwareDatetime, Field

from toolhub.models import ApiKey, Call, Outcome, Tenant
from toolhub.services.actors import Actor
from toolhub.services.inputs.fields import Label, Pattern
from toolhub.services.inputs.parsing import Input

RowId = Annotated[int, Field(ge=1, lt=2**63)]


class CallFilter(Input):
    tenant: Label = ""
    """A tenant's slug."""
    tool: Pattern | None = None
    """As `source/tool`."""
    outcome: Outcome | None = None
    """How the call ended."""
    key: RowId | None = None
    """A key's id."""
    since: AwareDatetime | None = None
    """Calls at or after this time."""
    until: AwareDatetime | None = None
    """Calls before this time."""


def find_calls(actor: Actor, wanted: CallFilter) -> QuerySet[Call]:
    """Newest first. Page by id and never count: there may be millions."""
    calls = actor.restrict(Call.objects.all())
    if wanted.tenant:
        calls = calls.filter(tenant=Tenant.objects.filter(slug=wanted.tenant).values("pk")[:1])
    if wanted.key:
        calls = calls.filter(key=wanted.key, tenant=ApiKey.objects.filter(pk=wanted.key).values("tenant")[:1])
    if wanted.tool:
        calls = calls.filter(tool=wanted.tool)
    if wanted.outcome:
        calls = calls.filter(outcome=wanted.outcome)
    if wanted.since:
        calls = calls.filter(at__gte=wanted.since)
    if wanted.until:
        calls = calls.filter(at__lt=wanted.until)
    return calls
