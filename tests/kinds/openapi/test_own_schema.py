import json

from tests.support.clients import Endpoint
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import keys


def test_toolhub_provisions_a_tenant_through_its_own_schema(server, platform, make_source, make_tenant, connect):
    token = keys.create_key(platform, None, NewKey(), provisioning=True).token
    make_source(
        "hub",
        kind="openapi",
        document=f"{server.url}/api/v1/schema/",
        headers={"Authorization": f"Bearer {token}"},
        allow_private_network=True,
    )
    operator = connect(make_tenant(tools=["hub/*"]))
    operator.call("create_tenant", slug="provisioned", tools=["basics/*"])
    issued = json.loads(operator.call("create_tenant_key", tenant="provisioned", name="ci"))
    assert Endpoint(f"{server.url}/t/provisioned/mcp", issued["token"]).call("ping") == "pong"
