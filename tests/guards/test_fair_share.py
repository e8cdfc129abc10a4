import contextvars
import threading

import pytest

from toolhub.guards.fair_share import FairExecutor, current_tenant


def submit(pool, tenant, *work):
    context = contextvars.copy_context()
    context.run(current_tenant.set, tenant)
    return context.run(pool.submit, *work)


def test_a_tenants_backlog_leaves_threads_for_others():
    release = threading.Event()
    with FairExecutor("test", threads=3, share=2) as pool:
        backlog = [submit(pool, 1, release.wait, 60) for _ in range(50)]
        assert submit(pool, 2, sum, [1, 2]).result(60) == 3
        assert sum(each.running() for each in backlog) <= 2
        release.set()
        assert all(each.result(60) for each in backlog)


def test_tenants_take_turns_when_all_threads_are_busy():
    release, order = threading.Event(), []
    with FairExecutor("test", threads=1, share=1) as pool:
        submit(pool, 1, release.wait, 60)
        futures = [submit(pool, tenant, order.append, tenant) for tenant in (1, 1, 1, 2, 2, 3)]
        release.set()
        for each in futures:
            each.result(60)
    assert order == [2, 3, 1, 2, 1, 1]


def test_waiting_work_can_be_cancelled_and_a_failure_frees_its_thread():
    release, ran = threading.Event(), []
    with FairExecutor("test", threads=2, share=1) as pool:
        submit(pool, 1, release.wait, 60)
        cancelled, failing = submit(pool, 1, ran.append, "cancelled"), submit(pool, 1, int, "x")
        assert cancelled.cancel()
        release.set()
        with pytest.raises(ValueError, match="invalid literal"):
            failing.result(60)
        submit(pool, 1, ran.append, "last").result(60)
    assert ran == ["last"]
