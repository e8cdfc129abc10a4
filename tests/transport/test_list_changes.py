import httpx2

from tests.support.clients import MODERN, events
from toolhub.services import grants, keys


def test_a_listener_hears_of_a_changed_list_until_its_key_ends(host, platform):
    params = {"notifications": {"toolsListChanged": True}}
    with host.speaking(MODERN).stream("subscriptions/listen", params, id="s") as response:
        messages = events(response)
        meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": "s"}}
        assert next(messages)["params"] == meta | params
        grants.grant_tools(platform, host.tenant, ["files/read_file"])
        assert next(messages) == {"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": meta}
        assert "read_file" in host.tools()
        keys.create_key(platform, host.tenant, {})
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
