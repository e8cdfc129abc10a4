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
    #: How many like refusals this row stands for.
    count = models.PositiveIntegerField(default=1)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["at"], name="call_by_time"),
            models.Index(fields=["tenant", "id"], name="call_by_tenant"),
        ]

    def __str__(self) -> str:
        return f"call {self.pk}"


class Door(models.TextChoices):
    ADMIN = "admin"
    API = "api", "API"
    MANIFEST = "manifest"
    COMMAND = "command"
    SYSTEM = "system"


class Change(models.Model):
    at = models.DateTimeField(auto_now_add=True)
    actor = models.TextField()
    door = models.CharField(max_length=10, choices=Door)
    tenant = _loose_reference("toolhub.Tenant", "changes")
    #: A verb in the past tense, such as `created`.
    action = models.CharField(max_length=20)
    #: Such as `root acme/docs`.
    subject = models.TextField()
    #: `{field: [before, after]}`, or lists of names. Never a secret.
    details = JsonText(default=dict, blank=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["tenant", "id"], name="change_by_tenant")]

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"
