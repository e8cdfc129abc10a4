"""What a process does while its database fails. These run the hub in the test's own process."""

import asyncio
import threading
from unittest.mock import Mock

import pytest
from django.db import OperationalError

from tests.support.processes import eventually
from toolhub.calls.call import CallRequest
from toolhub.calls.identity import identify
from toolhub.calls.job_execution import running_hub
from toolhub.calls.pipeline import handle
from toolhub.models import Call
from toolhub.runtime import hub as hubs
from toolhub.runtime import snapshot_cache
from toolhub.runtime.errors import Unavailable
from toolhub.runtime.log import buffer
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants.keys import create_key


@pytest.fixture
def credentials(make_source, make_tenant, platform, tmp_path):
    make_source(tools={"write": {"does": "wait", "read_only": False}}, journal=str(tmp_path / "journal"))
    tenant = make_tenant(tools=["basics/*", "probe/*"])
    return tenant.slug, create_key(platform, tenant, NewKey()).token


def test_a_process_that_cannot_confirm_its_snapshot_refuses_calls(credentials, monkeypatch):
    async def scenario():
        async with running_hub() as hub:
            await identify(hub, *credentials)
            with monkeypatch.context() as patch:
                patch.setattr(snapshot_cache, "_read_versions", poll := Mock(side_effect=OperationalError))
                await asyncio.to_thread(eventually, lambda: poll.call_count >= 2)
                assert await identify(hub, *credentials)
                patch.setattr(snapshot_cache, "TRUST_SECONDS", 0.001)
                with pytest.raises(Unavailable):
                    await identify(hub, *credentials)

    asyncio.run(scenario())


def test_while_the_log_fails_reads_are_kept_and_writes_do_not_run(credentials, monkeypatch, tmp_path):
    async def scenario():
        async with running_hub() as hub:
            caller = await identify(hub, *credentials)
            with monkeypatch.context() as patch:
                patch.setattr(buffer, "store", Mock(side_effect=OperationalError))
                assert (await handle(CallRequest(hub, caller, "ping", {}, Mock()))).text == "pong"
                with pytest.raises(Unavailable, match="did not run"):
                    await handle(CallRequest(hub, caller, "write", {"seconds": 0}, Mock()))

    asyncio.run(scenario())
    assert not (tmp_path / "journal").exists()
    rows = Call.objects.filter(tenant__slug=credentials[0]).values_list("tool", "outcome")
    assert sorted(rows) == [("basics/ping", "ok"), ("probe/write", "failed")]


def test_a_full_buffer_slows_callers_and_drops_nothing(credentials, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_BUFFERED", 10)

    async def scenario():
        async with running_hub() as hub:
            caller = await identify(hub, *credentials)
            for _ in range(95):
                await handle(CallRequest(hub, caller, "ping", {}, Mock()))
            return await hub.database.run(Call.objects.filter(tenant=caller.tenant.id).count)

    assert asyncio.run(scenario()) >= 85
    assert Call.objects.filter(tenant__slug=credentials[0]).count() == 95


def test_tenants_dropped_from_a_full_cache_are_loaded_again(make_tenant, platform, monkeypatch):
    monkeypatch.setattr(snapshot_cache, "MAX_GRANTS", 10)
    tokens = {tenant.slug: create_key(platform, tenant, NewKey()).token for tenant in [make_tenant() for _ in range(6)]}

    async def scenario():
        async with running_hub() as hub:
            first = [await identify(hub, slug, token) for slug, token in tokens.items()]
            return first, [await identify(hub, slug, token) for slug, token in tokens.items()]

    first, second = asyncio.run(scenario())
    assert [caller.tenant.slug for caller in second] == list(tokens)
    assert first[0].tenant is not second[0].tenant


def test_a_database_that_hangs_holds_up_neither_a_write_nor_a_stop(credentials, monkeypatch, caplog):
    back = threading.Event()
    monkeypatch.setattr(buffer, "store", lambda *entries: back.wait(120))

    async def scenario():
        async with running_hub() as hub:
            caller = await identify(hub, *credentials)
            for module in (buffer, hubs):
                monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.1)
            for _ in range(3):
                with pytest.raises(Unavailable, match="does not answer"):
                    await handle(CallRequest(hub, caller, "write", {"seconds": 0}, Mock()))

    asyncio.run(scenario())
    back.set()
    assert "Stopping with 3 calls" in caplog.text
