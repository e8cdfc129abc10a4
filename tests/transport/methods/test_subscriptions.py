from contextlib import ExitStack

import httpx2
import pytest

from tests.support.altered import serve_after
from tests.support.clients import MODERN, events
from tests.support.processes import eventually
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import grants, keys


def test_a_listener_hears_of_a_changed_list_until_its_key_ends(host, platform):
    params = {"notifications": {"toolsListChanged": True}}
    with host.speaking(MODERN).stream("subscriptions/listen", params, id="s") as response:
        messages = events(response)
        meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": "s"}}
        assert next(messages)["params"] == meta | params
        grants.grant_tools(platform, host.tenant, ["files/read_file"])
        assert next(messages) == {"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": meta}
        assert "read_file" in host.tools()
        keys.create_key(platform, host.tenant, NewKey())
        keys.revoke_key(platform, host.key)
        assert [message["id"] for message in messages] == ["s"]


def test_the_get_stream_of_the_older_revisions_does_the_same(host, platform):
    headers = {"Authorization": f"Bearer {host.token}", "Accept": "text/event-stream", **host.initialize()}
    with httpx2.stream("GET", host.url, headers=headers, timeout=30) as response:
        messages = events(response)
        grants.grant_tools(platform, host.tenant, ["files/read_file"])
        assert next(messages)["method"] == "notifications/tools/list_changed"
        keys.revoke_key(platform, host.key)
        assert [each["method"] for each in messages] == ["notifications/resources/list_changed"]
    assert httpx2.get(host.url, headers=headers).status_code == 401


def get_stream(host, place="mcp", session=()):
    headers = {"Authorization": f"Bearer {host.token}", "Accept": "text/event-stream", **dict(session)}
    return httpx2.stream("GET", host.url.removesuffix("mcp") + place, headers=headers, timeout=30)


def test_a_notice_goes_to_only_the_newest_stream_of_a_session(host, platform):
    session = host.initialize()
    with get_stream(host, session=session) as older, get_stream(host, session=session) as newer:
        grants.grant_tools(platform, host.tenant, ["files/read_file"])
        messages = events(newer)
        assert next(messages)["method"] == "notifications/tools/list_changed"
        keys.revoke_key(platform, host.key)
        assert list(events(older)) == []


@pytest.mark.once
def test_a_key_holds_only_so_many_streams_of_all_sorts(installation, make_tenant, connect):
    server = serve_after(installation, "from toolhub.transport import open_streams\nopen_streams.MAX_STREAMS = 3")
    tenant = make_tenant()
    host, other = connect(tenant, via=server), connect(tenant, via=server)
    sorts = [
        lambda: get_stream(host),
        lambda: get_stream(host, "sse"),
        lambda: host.speaking(MODERN).stream("subscriptions/listen", {"notifications": {}}),
    ]

    def all_open():
        with ExitStack() as held:
            return all(held.enter_context(each()).status_code == 200 for each in sorts)

    with ExitStack() as held:
        assert [held.enter_context(each()).status_code for each in sorts] == [200] * 3
        for each in sorts:
            with each() as refused:
                assert (refused.status_code, refused.headers["retry-after"]) == (429, "30")
                assert b"This key has 3 streams open" in refused.read()
        assert host.call("ping") == "pong"
        assert held.enter_context(get_stream(other)).status_code == 200
    eventually(all_open)
