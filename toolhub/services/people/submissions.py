"""Lets one of several equal requests run, and keeps its response for the others."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from toolhub.models import Submission

KEEP_RESPONSES = timedelta(minutes=15)


def claim(digest: str) -> Submission | None:
    """Return None if the caller is the first, who must then `finish` or `release`. Otherwise return the first's row."""
    submission, is_first = Submission.objects.get_or_create(digest=digest)
    if submission.updated_at < timezone.now() - KEEP_RESPONSES:
        submission.response = ""
    return None if is_first else submission


def finish(digest: str, response: str) -> None:
    Submission.objects.filter(digest=digest).update(response=response, updated_at=timezone.now())


def release(digest: str) -> None:
    """Forget a request that was refused, so that it can be sent again."""
    Submission.objects.filter(digest=digest).delete()


def expire_submissions() -> None:
    """A row outlives its response. It stays for as long as the session that could send the form again."""
    now = timezone.now()
    Submission.objects.filter(updated_at__lt=now - timedelta(seconds=settings.SESSION_COOKIE_AGE)).delete()
    Submission.objects.filter(updated_at__lt=now - KEEP_RESPONSES).exclude(response="").update(response="")
