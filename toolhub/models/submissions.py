"""The forms that browsers have sent, so that none takes effect twice."""

from django.db import models
from django.utils import timezone


class Submission(models.Model):
    #: This is a digest of all that was sent, which includes a random token.
    digest = models.CharField(max_length=64, unique=True)
    #: The response is encrypted under a key that is made from what was sent, so nothing stored can open it.
    #: It is None while the first request runs, and empty if that failed or the response has expired.
    response = models.TextField(null=True, blank=True)  # noqa: DJ001
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"submission {self.pk}"
