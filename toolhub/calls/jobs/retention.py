"""Bounds the results and rows that a tenant's finished jobs keep in the database.

A result that its caller has yet to collect is never removed early. When those fill the tenant's allowance, new jobs
are refused instead.
"""

from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Q
from django.db.models.functions import Now

from toolhub.contracts import Result
from toolhub.models import Job, Outcome, SandboxRoot
from toolhub.runtime.errors import Refusal

#: No finished job is kept for longer.
KEEP_JOBS = timedelta(days=1)
#: A tenant's allowance is this many times the quotas of its roots, within these bounds.
TIMES_QUOTA, MIN_BYTES, MAX_BYTES = 5, 10_000_000, 100_000_000
#: A tenant keeps this many results that are not yet collected, and as many that are.
MAX_RESULTS = 10_000
#: A tenant keeps this many jobs that were answered in the request which started them.
MAX_ANSWERED = 1000
#: A result of this size is not worth a write to erase.
SMALL_BYTES = 2000
#: A job that ended this recently may be about to be read by its request.
_JUST_ENDED = timedelta(seconds=5)
_ERASED = "The job has ended, and its result went only to the call that started it. It is no longer kept."
Delivery = Job.Delivery


def require_room(job: Job) -> None:
    """Refuse a job whose tenant has too many results that nobody has collected."""
    count, size = _stored(job.tenant_id, Delivery.PROMISED)
    # Most results of a waiting request are not stored, so abandoned tasks need not stop it at once.
    times = 2 if job.delivery == Delivery.IN_REQUEST else 1
    if count >= times * MAX_RESULTS or (size >= times * MIN_BYTES and size >= times * _allowance(job.tenant_id)):
        raise Refusal(
            Outcome.LIMITED,
            f"The call did not run, because the tenant has {count:,} job results of {size:,} bytes that nobody has "
            "collected. Fetch them with get_job or tasks/get, or wait until they expire after a day.",
            retry_after=60,
        )


def promise(job_id: str) -> None:
    """Keep the result of a job whose caller was given its id instead."""
    Job.objects.filter(pk=job_id, delivery=Delivery.IN_REQUEST).update(delivery=Delivery.PROMISED)


def erase_result(job_id: str) -> None:
    """Erase a large result that its request no longer needs. The row stays, for admins to see."""
    erased = {"content": Result.of(_ERASED).content, "is_error": True, "error": None}
    large = Job.objects.filter(pk=job_id, delivery=Delivery.IN_REQUEST, result_bytes__gt=SMALL_BYTES)
    large.update(result=erased, result_bytes=len(_ERASED))


def mark_collected(job: Job) -> None:
    """Let newer results push this one out, and remove the oldest collected ones that no longer fit."""
    with transaction.atomic():
        count, size = _stored(job.tenant_id, Delivery.COLLECTED)
        size += job.result_bytes or 0
        most = _allowance(job.tenant_id) if size > MIN_BYTES else MIN_BYTES
        if count >= MAX_RESULTS or size > most:
            _remove_oldest(job.tenant_id, Q(delivery=Delivery.COLLECTED), count - _most_of(MAX_RESULTS), size - most)
        Job.objects.filter(pk=job.pk).update(delivery=Delivery.COLLECTED)


def trim_answered(tenant_id: int) -> None:
    """Remove the oldest of the jobs that were answered in their requests. Call it inside a transaction."""
    if (count := _stored(tenant_id, Delivery.IN_REQUEST)[0]) >= MAX_ANSWERED:
        # An end in the future is from before the clock was set back.
        read = ~Q(ended_at__range=(Now() - _JUST_ENDED, Now() + _JUST_ENDED))
        _remove_oldest(tenant_id, Q(read, delivery=Delivery.IN_REQUEST), count - _most_of(MAX_ANSWERED), 0)


def _most_of(limit: int) -> int:
    """Rows are removed until they are a little under their limit, so that few jobs have to remove any."""
    return limit * 19 // 20


def _remove_oldest(tenant_id: int, which: Q, count: int, size: int) -> None:
    """Remove at least this many rows and bytes, up to a thousand rows."""
    finished = Job.objects.filter(which, tenant=tenant_id, result_bytes__isnull=False)
    ids = []
    for job_id, its_size in finished.order_by("ended_at").values_list("pk", "result_bytes")[:1000]:
        if count <= 0 and size <= 0:
            break
        ids.append(job_id)
        count, size = count - 1, size - (its_size or 0)
    # Rows that another process is removing are left to it, since waiting for them could deadlock.
    free = Job.objects.filter(which, pk__in=ids).order_by().select_for_update(skip_locked=True)
    Job.objects.filter(pk__in=list(free.values_list("pk", flat=True))).delete()


def _stored(tenant_id: int, delivery: str) -> tuple[int, int]:
    """The number of such results, and their bytes. An index holds both."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT COUNT(result_bytes), SUM(result_bytes) FROM toolhub_job WHERE tenant_id = %s AND delivery = %s",
            [tenant_id, str(delivery)],
        )
        count, size = cursor.fetchone()
    return count, size or 0


def _allowance(tenant_id: int) -> int:
    quotas = [each.as_root().quota_bytes or MAX_BYTES for each in SandboxRoot.objects.filter(tenant=tenant_id)]
    return min(max(TIMES_QUOTA * sum(quotas), MIN_BYTES), MAX_BYTES) if quotas else MAX_BYTES
