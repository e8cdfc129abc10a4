"""What happened: calls, and changes of configuration. Both outlive the rows that they name."""

from typing import Any

from django.db import models

from toolhub.models.fields import JsonText


def _loose_reference(to: str, related_name: str) -> Any:
    return models.ForeignKey(
        to,
        models.DO_NOTHING,
        related_name=related_name,
        null=True,
        blank=True,
        db_constraint=False,
        db_index=False,
    )


class Outcome(models.TextChoices):
    OK = "ok", "OK"
    ERROR = "error", "Tool error"
    FAILED = "failed", "Internal error"
    CANCELLED = "cancelled"
    STARTED = "started", "Started; no outcome yet"
    WAITING = "waiting", "Waiting for approval"
    INVALID = "invalid", "Refused: malformed"
    DENIED = "denied", "Refused: not allowed"
    LIMITED = "limited", "Refused: over a limit"
    UNAUTHORIZED = "unauthorized", "Refused: no valid key"


class Call(models.Model):
    at = models.DateTimeField()
    tenant = _loose_reference("toolhub.Tenant", "calls")
    key = _loose_reference("toolhub.ApiKey", "calls")
    caller = models.TextField(blank=True)
    #: `source/tool`, or the name that was asked for when there is no such tool.
    tool = models.TextField(blank=True)
    #: JSON, cut short and with secrets masked.
    arguments = models.TextField(blank=True)
    outcome = models.CharField(max_length=12, choices=Outcome)
    message = models.TextField(blank=True)
    duration_ms = models.FloatField(default=0)
    #: The number of similar refusals that this row stands for.
    count = models.PositiveIntegerField(default=1)
    #: The call that made this one, such as a script's.
    parent_id = models.BigIntegerField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        # Each index slows the log's writer, but a column after the id is nearly free. With those columns, whichever
        # index the database picks for two filters, it reads only the rows that match both.
        indexes = [
            models.Index(fields=["at"], name="call_by_time"),
            models.Index(fields=["tenant", "id", "key", "tool", "outcome"], name="call_by_tenant"),
            models.Index(fields=["tool", "id", "tenant", "outcome"], name="call_by_tool"),
            models.Index(
                fields=["outcome", "id", "tenant", "tool"], condition=~models.Q(outcome="ok"), name="call_by_outcome"
            ),
            models.Index(fields=["parent_id"], condition=models.Q(parent_id__isnull=False), name="call_by_parent"),
        ]

    def __str__(self) -> str:
        return f"call {self.pk}"


class ChangeOrigin(models.TextChoices):
    ADMIN = "admin"
    API = "api", "API"
    MANIFEST = "manifest"
    COMMAND = "command"
    MEMBER = "member", "Members' site"
    SYSTEM = "system"


class Change(models.Model):
    at = models.DateTimeField(auto_now_add=True)
    actor = models.TextField()
    #: Released databases and the REST API know this as `door`.
    origin = models.CharField(max_length=10, choices=ChangeOrigin, db_column="door")
    tenant = _loose_reference("toolhub.Tenant", "changes")
    #: A verb in the past tense, such as `created`.
    action = models.CharField(max_length=20)
    #: What was changed, such as `root acme/docs`.
    subject = models.TextField()
    #: This holds `{field: [before, after]}`, or lists of names. It never holds a secret.
    details = JsonText(default=dict, blank=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["tenant", "id"], name="change_by_tenant")]

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"


class Usage(models.Model):
    """Sums of calls, kept as they are logged, so that no chart reads the log. `runtime.log.usage` says which exist."""

    class Span(models.IntegerChoices):
        HOUR = 3600
        DAY = 86400

    #: This stands in for a tenant's id in a sum over all tenants.
    ALL_TENANTS = 0

    span = models.IntegerField(choices=Span)
    #: The start of the hour or UTC day, in seconds since 1970.
    start = models.BigIntegerField()
    tenant = _loose_reference("toolhub.Tenant", "usage")
    #: The tool as `source/tool`. It is empty in a sum over all tools.
    tool = models.TextField(blank=True)
    #: Calls that reached a tool, errors included.
    calls = models.BigIntegerField()
    errors = models.BigIntegerField()
    refused = models.BigIntegerField()
    total_ms = models.FloatField()
    slowest_ms = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "span", "start", "tool"], name="one_sum")]
        indexes = [
            models.Index(fields=["start"], condition=models.Q(span=86400, tool=""), name="usage_of_tenants_by_day")
        ]

    def __str__(self) -> str:
        return f"usage {self.pk}"


class LoginAttempt(models.Model):
    """A login that failed, or is being checked."""

    at = models.DateTimeField(auto_now_add=True, db_index=True)
    #: A keyed hash of the username, because people type passwords into the wrong box.
    account = models.CharField(max_length=64)
    address = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"login attempt {self.pk}"
