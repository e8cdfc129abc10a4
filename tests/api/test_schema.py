import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.processes import eventually
from toolhub.api.operations import all_operations
from toolhub.services.inputs.people import NewMember
from toolhub.services.people import members

#: Made-up input must not make the server connect anywhere or run anything, nor end the key or tenant in use.
#: So an operation that writes is fuzzed only if it is named here.
FUZZED = (
    r"^((list|get|explain)_.*|(create|update|restore)_(tenant|root|account|grant)|delete_root|\w+_tenant_key"
    r"|create_platform_key|(grant|switch|withdraw)_tools?|(add|remove)_member|set_member_role|reset_password"
    r"|(accept|confirm)_(platform|tenant)_(read_only_)?tools|set_(platform|tenant)_secret)$"
)


@pytest.mark.once
def test_the_schema_is_valid_and_has_no_warnings(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    assert all(each.function.__doc__ for each in all_operations())


def test_the_schemas_and_the_docs_need_no_key_and_no_other_host(server, platform):
    page = httpx2.get(f"{server.url}/api/v1/docs/", timeout=60).text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert [httpx2.get(server.url + asset).status_code for asset in assets] == [200] * 4
    schemas = httpx2.get(f"{server.url}/api/v1/schema/", timeout=60).json()["components"]["schemas"]
    assert "address" in schemas["ProbeSource"]["properties"]
    assert not any("default" in each for each in schemas["TenantChanges"]["properties"].values())
    assert "tenants" in httpx2.get(f"{server.url}/api/v1/manifest-schema/", timeout=60).json()["properties"]


@pytest.mark.once
def test_a_model_provisions_a_tenant_through_the_api_imported_as_tools(api, make_source, make_tenant, connect):
    make_source(
        "hub",
        kind="openapi",
        document=f"{api.url}schema/",
        allow_private_network=True,
        headers={"Authorization": f"Bearer {api.token}"},
    )
    host = connect(make_tenant(tools=["hub/create_tenant", "hub/update_tenant", "hub/create_tenant_key"]))
    host.call("create_tenant", slug="acme", tools=["basics/*"], instructions="Be brief.")
    host.call("update_tenant", tenant="acme", name="Acme")
    assert "thk_" in host.call("create_tenant_key", tenant="acme", name="ci")
    assert api("GET tenants/acme/")["instructions"] == "Be brief."


def test_a_longer_list_takes_no_more_queries(api, client, platform, make_source, make_tenant, connect):
    tenant = make_tenant(slug="acme", roots={"first": {}})
    routes = [each.route.replace("<tenant>", "acme") for each in all_operations() if each.id.startswith("list_")]

    def count_queries(route):
        with CaptureQueriesContext(connection) as queries:
            response = client.get(f"/api/v1/{route}", headers={"Authorization": f"Bearer {api.token}"})
        assert response.status_code == 200
        return len(queries)

    def grow(name):
        make_source(name, tenant=tenant)
        make_source(f"shared-{name}")
        api("POST tenants/acme/grants/", {"tools": [f"{name}/*"], "terms": {f"{name}/echo": {"name": name}}})
        api("POST tenants/acme/roots/", {"name": name})
        members.add_member(platform, tenant, NewMember(username=name))
        connect(tenant)
        logged = connect(make_tenant())
        logged.call("ping")
        eventually(logged.tenant.calls.exists)
        return {route: count_queries(route) for route in routes if "<" not in route}

    assert grow("a") == grow("b")


@pytest.mark.once
def test_schemathesis_finds_no_server_error_and_no_reply_unlike_the_schema(api, make_source, make_tenant, tmp_path):
    make_source()
    make_tenant(slug="acme", roots={"docs": {}})
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.tenant" = "acme"\n"path.source" = "probe"\n')
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}schema/", "--url", api.url[:-8]]
    command += ["-H", f"Authorization: Bearer {api.token}", "--seed", "1", "-n", "8", "--phases", "fuzzing"]
    command += ["--include-operation-id-regex", FUZZED, "--generation-database", "none"]
    command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
