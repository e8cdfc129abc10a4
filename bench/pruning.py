"""Measures how quickly old calls are pruned from the log, and how long the log's writer waits meanwhile."""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from contextlib import ExitStack

import django

from tests.support.servers import Postgres

TENANTS = 1000


def store_calls(numbers: range, age: float) -> None:
    from toolhub.runtime.log.entries import LogEntry
    from toolhub.runtime.log.storing import store

    at, arguments = time.time() - age, '{"name": "Ada"}'
    store(
        [LogEntry(at, n % TENANTS + 1, n % TENANTS, "key", f"basics/t{n % 7}", arguments, "ok") for n in numbers],
        (),
        (),
    )


async def measure(rows: int) -> None:
    from toolhub.runtime.database import DatabaseExecutor
    from toolhub.services.installation import housekeeping

    writer, pruner = DatabaseExecutor("log"), DatabaseExecutor("housekeeping")

    async def write_ms() -> float:
        await asyncio.sleep(0.02)
        began = time.monotonic()
        await writer.run(store_calls, range(1), 0)
        return (time.monotonic() - began) * 1000

    alone = [await write_ms() for _ in range(20)]
    began, waits = time.monotonic(), []
    pruning = asyncio.create_task(housekeeping.run_to_end(pruner, housekeeping.expire_calls))
    while not pruning.done():
        waits.append(await write_ms())
    await pruning
    print(f"Pruned {rows / (time.monotonic() - began):,.0f} rows a second")
    for when, times in (("alone", alone), ("meanwhile", waits)):
        print(f"A write to the log {when}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000, help="old calls to prune")
    parser.add_argument("--postgres", action="store_true", help="on PostgreSQL")
    options = parser.parse_args()
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="toolhub-bench-"))
        os.environ.update(TOOLHUB_HOME=home, DJANGO_SETTINGS_MODULE="toolhub_site.settings")
        if options.postgres:
            os.environ["TOOLHUB_DATABASE_URL"] = stack.enter_context(Postgres()).new_database()
        django.setup()
        from toolhub.models import Call
        from toolhub.runtime.database import close_database
        from toolhub.services.installation.setup import prepare

        stack.callback(close_database)
        prepare()
        for start in range(0, options.rows, 50_000):
            store_calls(range(start, min(start + 50_000, options.rows)), 400 * 86_400)
        asyncio.run(measure(options.rows))
        assert not Call.objects.exclude(tenant=1).exists()


if __name__ == "__main__":
    main()
