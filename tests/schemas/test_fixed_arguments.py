import json

import pytest

from tests.support.processes import eventually
from toolhub.contracts import ToolError
from toolhub.guards.compute.pool import with_own_pool
from toolhub.schemas.arguments import ArgumentRules
from toolhub.services.errors import Invalid
from toolhub.services.inputs.tenants import GrantTerms
from toolhub.services.tenants import grants

pytestmark = pytest.mark.once
TEXT = {"type": "string"}


def message_schema(account="account"):
    owner = {"type": "object", "properties": {"team": TEXT, "note": TEXT}}
    body = {"type": "object", "properties": {account: TEXT, "text": TEXT, "owner": owner}, "required": ["text"]}
    optional = {"anyOf": [{"$ref": "#/$defs/Body"}, {"type": "null"}]}
    return {"type": "object", "properties": {"body": optional, "region": TEXT}, "$defs": {"Body": body}}


FIXED = {"body": {"account": "acme-7", "owner": {"team": "sales"}}}


@pytest.mark.parametrize("text", ["Hi", "long enough for the compute pool " * 100_000], ids=["inline", "pool"])
def test_the_caller_completes_a_partly_fixed_object_and_cannot_override_it(text):
    rules = ArgumentRules(message_schema(), FIXED)

    async def steps(pool):
        sent = await rules.apply({"body": {"text": text, "owner": {"note": "n"}}}, pool)
        assert sent == {"body": {"text": text, "account": "acme-7", "owner": {"note": "n", "team": "sales"}}}
        assert rules.fixed.removed_from(sent) == {"body": {"text": text, "owner": {"note": "n"}}}
        others = [{"account": "x"}, {"Account": "x"}, {"account_id": "x"}, {"owner": {"team": "x"}}, {"owner": [1]}]
        bodies = [each | {"text": text} for each in others]
        for body in (*bodies, json.dumps(bodies[0]), None, {"text": {}}):
            with pytest.raises(ToolError) as refusal:
                await rules.apply({"body": body}, pool)
            assert "acme-7" not in str(refusal.value)

    with_own_pool(steps)


def test_a_renamed_fixed_argument_closes_the_tool_until_its_terms_are_updated(probe, make_source, platform):
    host = probe(tools={"echo": {"input_schema": message_schema()}})

    def fix(arguments):
        grants.update_grant(
            platform, grants.find_grant(host.tenant, "probe/echo"), GrantTerms(fixed_arguments=arguments)
        )

    fix(FIXED)
    eventually(lambda: "account" not in json.dumps(host.tools()["echo"]))
    published = host.tools()["echo"]["inputSchema"]
    body = published["properties"]["body"]
    assert (published["required"], body["required"], list(body["properties"])) == (
        ["body"],
        ["text"],
        ["text", "owner"],
    )
    assert list(body["properties"]["owner"]["properties"]) == ["note"]

    make_source(tools={"echo": {"input_schema": message_schema("account_id")}})
    eventually(lambda: not host.tools())
    assert "Unknown tool" in host.try_call("echo", body={"text": "Hi", "account_id": "other"}).text
    fix(FIXED | {"region": "north"})
    with pytest.raises(Invalid, match="acount"):
        fix({"body": {"acount": "acme-7"}})
    fix({"body": {"account_id": "acme-7"}})
    eventually(host.tools)
    assert '"acme-7"' in host.call("echo", body={"text": "Hi"})
