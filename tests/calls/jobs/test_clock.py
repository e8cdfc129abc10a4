"""A jump of the clock harms no job. A jump is simulated by moving every remembered time the other way."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models import F
from django.db.models.functions import Now

from tests.calls.jobs.test_embedded import task, task_of
from tests.support.processes import eventually
from toolhub.calls.jobs import own, recovery, rows, workers
from toolhub.models import Job, Worker

STEPS = [30, -30, 7 * 86_400, -7 * 86_400]


def jump(seconds, *sweepers):
    step = timedelta(seconds=seconds)
    Job.objects.update(**{name: F(name) - step for name in ("seen_at", "deadline", "deadline_set_at")})
    for each in sweepers:
        each.last_reading = replace(each.last_reading, now=each.last_reading.now - step)


@pytest.fixture
def new_job(make_tenant):
    """Makes jobs in a transaction that the shared server never sees."""
    tenant = make_tenant()

    def new_job(*, running):
        job, entry = own.new_job(tenant.pk, "probe/write", {}, is_maintenance=False)
        rows.create(job, entry)
        assert not running or rows.claim(job.pk, "worker")
        return Job.objects.get(pk=job.pk)

    with transaction.atomic():
        yield new_job
        transaction.set_rollback(True)


@pytest.mark.parametrize("seconds", STEPS)
def test_jobs_keep_the_time_that_they_had_left_however_many_servers_notice(new_job, settings, seconds):
    settings.TOOLHUB_JOB_DEADLINE = 25
    sweepers = [recovery.Sweeper(), recovery.Sweeper()]
    jobs = [new_job(running=True), new_job(running=False)]
    for each in sweepers:
        each.sweep()
    jump(seconds, *sweepers)
    jobs.append(new_job(running=False))
    changed, due = sweepers[0].sweep()
    assert (changed, jobs[1].pk in due) == ([], True)
    assert sweepers[1].sweep()[0] == []
    for job in jobs:
        assert abs(Job.objects.get(pk=job.pk).deadline - job.deadline) < timedelta(seconds=5)
    assert rows.claim(jobs[1].pk, "worker")


@pytest.mark.parametrize("seconds", STEPS)
def test_a_dead_worker_is_noticed_after_ten_sweeps_and_a_live_one_never(new_job, seconds):
    sweeper, dead, live = recovery.Sweeper(), new_job(running=True), new_job(running=True)
    sweeper.sweep()
    jump(seconds, sweeper)
    ended = []
    for number in range(25):
        if number % 4 == 3:
            rows.attempt(live).update(seen_at=Now() + timedelta(milliseconds=number))
        ended += [(job_id, number) for job_id in sweeper.sweep()[0]]
    assert ended == [(dead.pk, 10)]


def test_a_running_job_outlives_a_heartbeat_that_looks_old(slow_tenant, connect, journal):
    host = connect(slow_tenant())
    job_id = task_of(host, "write", seconds=4, tag="w")
    journal.wait_for("started w")

    def ended():
        Job.objects.filter(seen_at__gt=Now() - timedelta(seconds=20)).update(seen_at=Now() - timedelta(seconds=30))
        return task(host, "get", job_id)["status"] != "working"

    eventually(ended, seconds=30)
    assert task(host, "get", job_id)["status"] == "completed"


@pytest.mark.parametrize("seconds", [30, -30])
def test_after_a_jump_only_the_workers_that_announce_themselves_are_alive(server, platform, seconds):
    live = eventually(workers.alive().first)
    Worker.objects.create(name="dead", slots=1, seen_at=Now())
    Worker.objects.update(seen_at=F("seen_at") - timedelta(seconds=seconds))
    assert [each.name for each in eventually(lambda: list(workers.alive()))] == [live.name]
