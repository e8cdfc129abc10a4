import json

from toolhub.models import Source

PAGE = "/admin/toolhub/import/"
SERVER = {"url": "https://wiki.example/mcp", "headers": {"Authorization": "Bearer open-sesame"}, "disabled": True}


def test_a_paste_is_previewed_and_then_imported(admin):
    text = json.dumps({"mcpServers": {"wiki": SERVER | {"<b>": 1}}})
    preview = admin.post(PAGE, {"text": text}).text
    assert "Would be imported" in preview
    assert "&lt;b&gt;&#x27; does not carry over" in preview
    assert not Source.objects.filter(name="wiki").exists()
    after = admin.post(PAGE, {"text": text, "import": "1"}, follow=True).text
    assert "Imported 1 source" in after
    assert "open-sesame" not in after
    assert Source.objects.get(name="wiki").secrets.count() == 1


def test_a_tenants_admin_imports_only_into_that_tenant(log_in, make_tenant):
    mine, theirs = make_tenant(), make_tenant()
    client, form = log_in(mine), {"text": json.dumps({"wiki": SERVER}), "import": "1"}
    for page in (PAGE, *(f"/admin/toolhub/tenant/{each.pk}/sources/import/" for each in (theirs, mine))):
        client.post(page, form)
    assert Source.objects.get(name="wiki").tenant == mine
