import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp_types import ElicitResult

from tests.support.clients import LEGACY, MODERN, events, messages_of
from tests.support.processes import eventually
from toolhub.services.inputs.tenants import GrantTerms
from toolhub.services.tenants import grants

CAN = {"elicitation": {}}
ASK = {"name": "ask", "arguments": {"question": "Which word?"}}
REPLY = {"action": "accept", "content": {"word": "plum"}}


def answered(asked):
    return ASK | {"requestState": asked["requestState"], "inputResponses": dict.fromkeys(asked["inputRequests"], REPLY)}


def make_slow(platform, host):
    grants.update_grant(platform, grants.find_grant(host.tenant, "up/ask"), GrantTerms(slow=True))
    eventually(lambda: "get_job" in host.tools())


@pytest.mark.anyio
@pytest.mark.parametrize("revision", [LEGACY, MODERN])
@pytest.mark.parametrize("slow", [False, True])
async def test_hosts_of_both_eras_give_input_to_servers_of_both(asking_host, revision, slow):
    async def elicit(context, params):
        return ElicitResult(action="accept", content={"word": params.message.upper()})

    for mode in ("legacy", "auto"):
        async with asking_host.official(mode, elicitation_callback=elicit) as client:
            assert (await client.call_tool("ask", {"question": mode})).content[0].text == mode.upper()


@pytest.fixture
def asking_host(hosted, platform, revision, slow):
    host = hosted(revision)
    if slow:
        make_slow(platform, host)
    return host


def test_progress_and_the_wanted_log_precede_the_question(hosted):
    host = hosted()
    session = host.initialize(CAN)
    with host.stream("tools/call", ASK | {"_meta": {"progressToken": "p"}}, headers=session) as stream:
        messages = events(stream)
        assert next(messages)["params"] == {"progressToken": "p", "progress": 1, "total": 2}
        assert next(messages)["params"] == {"level": "warning", "data": "asking with ***"}
        host.post_raw(f'{{"jsonrpc": "2.0", "id": "{next(messages)["id"]}", "error": {{"code": 1, "message": "No."}}}}')
        assert "did not give the input: No." in next(messages)["error"]["message"]
    host.result("logging/setLevel", {"level": "debug"}, headers=(session := host.initialize()))
    *logs, refusal = messages_of(host.post("tools/call", ASK, headers=session))
    assert [each["params"]["level"] for each in logs] == ["debug", "warning"]
    assert "which this host does not support" in refusal["error"]["message"]


def test_a_question_that_names_no_call_reaches_nobody_while_two_keys_could_be_meant(hosted, connect):
    ours = hosted().speaking(MODERN)
    theirs = connect(ours.tenant)
    session = theirs.initialize(CAN)
    with ThreadPoolExecutor() as pool:
        hanging = pool.submit(theirs.post, "tools/call", {"name": "hang"}, headers=session)
        eventually(lambda: ours.call("recall", name="waiting") == "1")
        assert "cannot tell which caller" in ours.post("tools/call", ASK, capabilities=CAN).text
        theirs.post("notifications/cancelled", {"requestId": 1}, id=None, headers=session)
        assert "Which word?" not in hanging.result().text
    # The server may still be working on the cancelled call.
    assert "cannot tell which caller" in ours.post("tools/call", ASK, capabilities=CAN).text


def test_state_is_bound_to_its_key_and_is_used_once(hosted, connect):
    ours = hosted().speaking(MODERN)
    again = answered(ours.result("tools/call", ASK, capabilities=CAN))
    theirs = connect(ours.tenant).speaking(MODERN)
    assert "not of this key" in theirs.post("tools/call", again, capabilities=CAN).text
    assert ours.result("tools/call", again, capabilities=CAN)["content"][0]["text"] == "plum"
    assert "Make the call again" in ours.post("tools/call", again, capabilities=CAN).text


def test_a_task_waits_for_input(hosted, platform):
    host, can = hosted().speaking(MODERN), CAN | {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    make_slow(platform, host)
    task = {"taskId": host.result("tools/call", ASK, capabilities=can)["taskId"]}
    asked = eventually(lambda: host.result("tasks/get", task, capabilities=can).get("inputRequests"))
    host.result("tasks/update", task | {"inputResponses": dict.fromkeys(asked, REPLY)}, capabilities=can)
    result = eventually(lambda: host.result("tasks/get", task, capabilities=can).get("result"))
    assert result["content"][0]["text"] == "plum"


@pytest.mark.once
def test_any_replica_takes_the_answer(make_upstream, make_tenant, connect, installation, redis):
    make_upstream()
    first, second = (installation.serve(TOOLHUB_REDIS_URL=redis.url) for _ in range(2))
    here = connect(make_tenant(tools=["up/*"]), via=first)
    there = here.speaking(LEGACY)
    there.url = here.url.replace(first.url, second.url)

    asked = here.speaking(MODERN).result("tools/call", ASK, capabilities=CAN)
    result = there.speaking(MODERN).result("tools/call", answered(asked), capabilities=CAN)
    assert result["content"][0]["text"] == "plum"

    with here.stream("tools/call", ASK, headers=here.initialize(CAN)) as stream:
        messages = events(stream)
        question = next(each for each in messages if "id" in each)
        there.post_raw(json.dumps({"jsonrpc": "2.0", "id": question["id"], "result": REPLY}))
        assert next(messages)["result"]["content"][0]["text"] == "plum"


@pytest.mark.once
def test_a_job_on_a_worker_gets_its_input(make_upstream, make_tenant, connect, redis, installation, platform):
    make_upstream()
    tenant = make_tenant(tools=["up/*"])
    grants.update_grant(platform, grants.find_grant(tenant, "up/ask"), GrantTerms(slow=True))
    installation.work(TOOLHUB_REDIS_URL=redis.url)
    host = connect(tenant, via=installation.serve(TOOLHUB_REDIS_URL=redis.url)).speaking(MODERN)
    can = CAN | {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    task = {"taskId": host.result("tools/call", ASK, capabilities=can)["taskId"]}
    asked = eventually(lambda: host.result("tasks/get", task, capabilities=can).get("inputRequests"), 30)
    host.result("tasks/update", task | {"inputResponses": dict.fromkeys(asked, REPLY)}, capabilities=can)
    result = eventually(lambda: host.result("tasks/get", task, capabilities=can).get("result"), 30)
    assert result["content"][0]["text"] == "plum"
