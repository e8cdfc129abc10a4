"""Jobs at size: large results, a long queue, and the sweeps over it."""

import argparse
import dataclasses
import os
import statistics
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import django
from django.utils import timezone

from bench.jobs import DurablePostgres, worker
from bench.servers import HIGH_LIMIT, Toolhub
from tests.support.clients import Endpoint
from tests.support.processes import eventually
from tests.support.servers import Redis
from tests.support.web import WebService, reply

JOBS_OF_A_TENANT = 1000


def enter(toolhub: Toolhub) -> None:
    """Open the installation's database in this process too."""
    os.environ.update(toolhub.environment, DJANGO_SETTINGS_MODULE="toolhub_site.settings")
    django.setup()


@contextmanager
def timed(what: str):
    began = time.perf_counter()
    yield
    print(f"{what}: {(time.perf_counter() - began) * 1000:,.0f} ms", flush=True)


def median_ms(work, times: int) -> float:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken) * 1000


def queue_jobs() -> None:
    """Each busy tenant gets as many as it may have, as a server that has stopped would leave them."""
    from toolhub.models import ApiKey, Call, Job, Tenant

    now, host = timezone.now(), {"capabilities": {}, "session_id": "", "log_level": None}
    for tenant in Tenant.objects.filter(slug__startswith="busy"):
        key = ApiKey.objects.create(tenant=tenant, digest=tenant.slug)
        same = {"tenant": tenant, "tool": "basics/ping"}
        calls = Call.objects.bulk_create(Call(at=now, outcome="started", **same) for _ in range(JOBS_OF_A_TENANT))
        same |= {"principal": dataclasses.asdict(key.as_principal()), "host": host, "arguments": {}, "read_only": True}
        times = {"deadline": now + timedelta(hours=1), "seen_at": now - timedelta(hours=1)}
        Job.objects.bulk_create(Job(call_id=each.pk, **same, **times) for each in calls)


def measure(toolhub: Toolhub, stack: ExitStack, size: int) -> None:
    from toolhub.calls.jobs import recovery
    from toolhub.models import Grant, Job
    from toolhub.services.installation import housekeeping

    Grant.objects.filter(tool__name__in=["slow", "hello"]).update(slow=True)
    token = toolhub.run("key", "create", "bench")
    if "TOOLHUB_REDIS_URL" in toolhub.environment:
        stack.enter_context(worker(toolhub))
    server = stack.enter_context(toolhub.serving())
    host = Endpoint(f"http://127.0.0.1:{server.port}/t/bench/mcp", token)
    for tool in ("direct", "slow"):
        assert len(host.call(tool)) > size * 900_000
        print(f"A result of {size} MB, {tool}: {median_ms(lambda tool=tool: host.try_call(tool), 5):.0f} ms")
    print(f"The server's peak: {server.peak_megabytes():.0f} MB")

    queue_jobs()
    with timed(f"Running {size * JOBS_OF_A_TENANT:,} queued jobs"):
        eventually(Job.objects.filter(tool="basics/ping", state="done").exists)
        print(f"Meanwhile, another tenant's job: {median_ms(lambda: host.call('hello', name='a'), 9):.0f} ms")
        print(f"Meanwhile, a sweep: {median_ms(lambda: recovery.Sweeper().sweep(), 3):.0f} ms")
        while Job.objects.filter(state__in=Job.UNFINISHED).exists():
            time.sleep(0.1)
    assert not Job.objects.filter(state="failed").exists()
    long_ago = timezone.now() - timedelta(days=2)
    Job.objects.update(created_at=long_ago, ended_at=long_ago)
    with timed("Deleting them"):
        while housekeeping.expire_jobs():
            pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1, help="megabytes of result, and thousands of jobs; up to 10")
    parser.add_argument("--cluster", action="store_true", help="on PostgreSQL, Redis and a worker")
    options = parser.parse_args()
    text = b"A line of the report, with words.\n" * (options.size * 29_000)
    with ExitStack() as stack:
        web = stack.enter_context(WebService(lambda request: reply(text, content_type="text/plain")))
        tool = {"description": "A report.", "path": "/", "input_schema": {"type": "object"}}
        source = {"kind": "http", "base_url": web.url, "allow_private_network": True}
        source |= {"max_result_characters": 10_000_000, "tools": {"direct": tool, "slow": tool}}
        tenants = {f"busy{number}": {"tools": ["basics/ping"]} for number in range(options.size)}
        tenants["bench"] = {"tools": ["basics/*", "reports/*"], "rate_limit": HIGH_LIMIT}
        variables = {}
        if options.cluster:
            variables["TOOLHUB_DATABASE_URL"] = stack.enter_context(DurablePostgres()).new_database()
            variables["TOOLHUB_REDIS_URL"] = stack.enter_context(Redis()).url
        toolhub = Toolhub({"sources": {"reports": source}, "tenants": tenants}, **variables)
        enter(toolhub)
        measure(toolhub, stack, options.size)


if __name__ == "__main__":
    main()
