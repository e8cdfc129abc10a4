"""Finds calls in the log."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from django.db.models import QuerySet
from pydantic import AfterValidator, AwareDatetime, Field

from toolhub.models import ApiKey, Call, Outcome, Tenant
from toolhub.services.actors import Actor
from toolhub.services.inputs.fields import Label, Pattern
from toolhub.services.inputs.parsing import Input

#: A read-only call gets its row when it ends, so the order of ids can differ from that of times by this much.
_LOGGED_WITHIN = timedelta(days=1)
#: Near the ends of the calendar, a time overflows on its way to UTC.
_EARLIEST, _LATEST = datetime(1000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)

RowId = Annotated[int, Field(ge=1, lt=2**63)]
Moment = Annotated[AwareDatetime, AfterValidator(lambda moment: min(max(moment, _EARLIEST), _LATEST))]


class CallFilter(Input):
    tenant: Label = Field("", examples=["acme"])
    """A tenant's slug."""
    tool: Pattern | None = Field(None, examples=["basics/ping"])
    """As `source/tool`."""
    outcome: Outcome | None = None
    """How the call ended."""
    key: RowId | None = Field(None, examples=[7])
    """A key's id."""
    since: Moment | None = None
    """Calls at or after this time."""
    until: Moment | None = None
    """Calls before this time."""


def find_calls(actor: Actor, wanted: CallFilter) -> QuerySet[Call]:
    """Return the matching calls, newest first. Page them by id and never count them, since there may be millions."""
    calls = actor.restrict(Call.objects.all())
    if wanted.tenant:
        calls = calls.filter(tenant=Tenant.objects.filter(slug=wanted.tenant).values("pk")[:1])
    if wanted.key:
        calls = calls.filter(key=wanted.key)
        # The index starts with the tenant, so filter by that too. A platform's key has none, and a purged tenant's is
        # gone.
        if owner := ApiKey.objects.filter(pk=wanted.key).values_list("tenant", flat=True).first():
            calls = calls.filter(tenant=owner)
    if wanted.tool:
        calls = calls.filter(tool=wanted.tool)
    if wanted.outcome:
        calls = calls.filter(outcome=wanted.outcome)
        if wanted.outcome != Outcome.OK:
            # SQLite uses a partial index only for a query that repeats its condition.
            calls = calls.exclude(outcome=Outcome.OK)
    # Pages go by id, so each time limit also becomes a limit on ids, taken from a call well beyond that time.
    ids = Call.objects.values_list("pk", flat=True)
    if wanted.since:
        earlier = ids.filter(at__lt=wanted.since - _LOGGED_WITHIN).order_by("-at").first()
        calls = calls.filter(at__gte=wanted.since, pk__gt=earlier or 0)
    if wanted.until:
        later = ids.filter(at__gte=wanted.until + _LOGGED_WITHIN).order_by("at").first()
        calls = calls.filter(at__lt=wanted.until, pk__lt=later or 2**63 - 1)
    return calls
