import re

from tests.support.clients import Endpoint
from toolhub.models import Tenant, Tool


def test_an_admin_makes_a_tenant_a_root_and_a_key_that_work(admin_client, platform, server, tmp_path):
    (tmp_path / "a.txt").write_text("text")
    form = {"slug": "acme", "name": "Acme", "rate_limit": "often", "tools": [Tool.objects.get(name="read_file").pk]}
    assert "Write a rate as" in admin_client.post("/admin/toolhub/tenant/add/", form).text
    admin_client.post("/admin/toolhub/tenant/add/", form | {"rate_limit": "60/minute"})
    tenant = Tenant.objects.get().pk
    admin_client.post("/admin/toolhub/sandboxroot/add/", {"tenant": tenant, "name": "docs", "path": tmp_path})
    page = admin_client.post("/admin/toolhub/apikey/add/", {"tenant": tenant, "name": "laptop"}, follow=True)
    token = re.search(r"thk_\w{40}", page.text)[0]
    assert token not in admin_client.get("/admin/toolhub/apikey/").text
    assert Endpoint(f"{server.url}/t/acme/mcp", token).call("read_file", path="a.txt") == "1: text"
