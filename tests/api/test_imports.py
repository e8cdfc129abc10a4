import json

WIKI = {"url": "https://wiki.example/mcp", "headers": {"X-Team": "${env:TEAM}"}, "disabled": True}
LEAKY = {"url": "https://wiki.example/${TOOLHUB_HOME}", "disabled": True}


def test_servers_are_imported_with_the_given_variables_and_no_others(api):
    body = {"text": json.dumps({"mcpServers": {"leaky": LEAKY, "wiki": WIKI}}), "variables": {"TEAM": "open-sesame"}}
    answers = [api("POST source-imports/", body | more)["servers"] for more in ({"dry_run": True}, {}, {})]
    assert [wiki["status"] for _, wiki in answers] == ["ready", "imported", "exists"]
    assert "give TOOLHUB_HOME" in answers[1][0]["error"]
    assert "open-sesame" not in str(answers)
    assert api.listed("sources/wiki/secrets/", "name") == ["TEAM"]


def test_a_tenants_key_imports_only_into_its_tenant(api_of, make_tenant):
    tenant = make_tenant()
    api, body = api_of(tenant), {"text": json.dumps({"shell": {"command": "sh"}})}
    api.refused("POST source-imports/", body, 403)
    [shell] = api(f"POST tenants/{tenant.slug}/source-imports/", body)["servers"]
    assert "Only a platform admin" in shell["error"]
