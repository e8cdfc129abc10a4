import re
from datetime import timedelta

from django.contrib.sessions.models import Session
from django.utils import timezone

from tests.support.clients import Endpoint
from tests.support.forms import Filled, confirming
from tests.support.processes import eventually
from toolhub.models import ApiKey, Call, Change, Grant, Tenant, Tool
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import grants, keys

TOKEN = r"thk_\w{40}"


def ids(*names):
    return list(Tool.objects.filter(name__in=names).values_list("pk", flat=True))


def test_one_page_makes_a_tenant_whose_key_works_and_is_shown_once(admin, server, tmp_path):
    (tmp_path / "a.txt").write_text("text")
    form = {"slug": "acme", "tools": ids("read_file"), "root.name": "docs", "root.path": tmp_path}
    page = admin.post("/admin/toolhub/tenant/add/", form)
    token = re.search(TOKEN, page.text)[0]
    assert Endpoint(f"{server.url}/t/acme/mcp", token).call("read_file", path="a.txt") == "1: text"
    for host in ("Codex", "Claude Code", "Claude Desktop", "Cursor", "Cline", "Cherry Studio", "VS Code"):
        assert f">{host}</button>" in page.text
    assert "no-store" in page.headers["Cache-Control"]
    kept = [admin.cookies, [each.get_decoded() for each in Session.objects.all()], list(Change.objects.values())]
    assert token not in str(kept) + admin.get(f"/admin/toolhub/tenant/{Tenant.objects.get().pk}/connect/").text
    assert {(each.actor, each.origin) for each in Change.objects.exclude(tenant=None)} == {("person0", "admin")}


def test_a_refusal_shows_at_its_field_and_makes_nothing(admin):
    form = {"slug": "acme", "tools": ids("ping"), "root.name": "docs", "root.path": "/no/such/folder"}
    page = admin.post("/admin/toolhub/tenant/add/", form).text
    assert re.search(r'name="root.path"[^>]*aria-invalid[^>]*><p[^>]*>There is no folder', page)
    assert f'value="{ids("ping")[0]}" checked' in page
    assert not Tenant.objects.exists()


def test_an_emptied_setting_goes_back_to_its_default(admin, make_tenant):
    tenant = make_tenant(instructions="Be brief.", rate_limit="5/minute", suspended=True)
    admin.post(f"/admin/toolhub/tenant/{tenant.pk}/change/", {"name": "Acme"})
    tenant.refresh_from_db()
    assert (tenant.name, tenant.instructions, tenant.rate_limit, tenant.suspended) == ("Acme", "", "6000/minute", False)


def test_a_page_left_open_does_not_undo_another_admins_switch(admin, platform, make_tenant):
    tenant = make_tenant()
    was_on = " ".join(map(str, ids("ping", "hello", "calculate")))
    grants.switch_tools(platform, tenant, ids("hello"), enabled=False)
    admin.post(
        f"/admin/toolhub/tenant/{tenant.pk}/tools/", {"was_on": was_on, "tools": ids("hello", "ping", "read_file")}
    )
    assert set(tenant.grants.filter(enabled=True).values_list("tool__name", flat=True)) == {"ping", "read_file"}


def test_a_sources_later_tools_are_offered_only_while_asked_for(admin, make_source, make_tenant):
    source, tenant = make_source(tools={"wanted": {}, "unwanted": {}}), make_tenant(tools=[])
    address = f"/admin/toolhub/tenant/{tenant.pk}/tools/"
    following = {"tools": ids("wanted"), "follow": source.pk}
    asked = admin.post(address, following).text
    assert "1 tool that you left off" in asked
    assert not tenant.grants.exists()
    admin.post(address, following | confirming(asked))
    make_source(tools={"wanted": {}, "unwanted": {}, "later": {}})
    admin.post(address, {"was_followed": source.pk})
    make_source(tools={"wanted": {}, "unwanted": {}, "later": {}, "latest": {}})
    assert dict(tenant.grants.values_list("tool__name", "enabled")) == {
        "wanted": True,
        "unwanted": False,
        "later": True,
    }


def test_a_tenants_admin_switches_only_among_offered_tools(log_in, platform, make_tenant):
    tenant = make_tenant(tools=["basics/ping"])
    grants.switch_tools(platform, tenant, ids("ping"), enabled=False)
    own, address = log_in(tenant), f"/admin/toolhub/tenant/{tenant.pk}/tools/"
    assert "read_file" not in own.get(address).text
    own.post(address, {"tools": ids("ping", "read_file"), "follow": Tool.objects.get(name="ping").source_id})
    assert list(tenant.grants.values_list("tool__name", "enabled")) == [("ping", True)]


def test_a_tenants_admin_neither_names_nor_sees_a_host_path(log_in, make_tenant, tmp_path):
    tenant = make_tenant(roots={"docs": {"path": str(tmp_path)}})
    own = log_in(tenant)
    own.post(f"/admin/toolhub/tenant/{tenant.pk}/roots/add/", {"name": "more", "path": "/etc"})
    assert tenant.roots.get(name="more").path == ""
    change = Change.objects.get(subject__endswith="/docs")
    pages = ["sandboxroot/", f"sandboxroot/{tenant.roots.first().pk}/change/", f"change/{change.pk}/change/"]
    for page in pages:
        assert str(tmp_path) not in own.get(f"/admin/toolhub/{page}").text
    assert str(tmp_path) in log_in().get(f"/admin/toolhub/{pages[-1]}").text


def test_a_fixed_argument_reaches_the_tool_and_is_hidden_from_the_tenant(admin, log_in, host):
    address = f"/admin/toolhub/grant/{Grant.objects.get(tool__name='hello').pk}/change/"
    admin.post(address, {"enabled": "on", "name": "greet", "fixed.name": "Zanzibar"})
    eventually(lambda: "greet" in host.tools())
    assert "Zanzibar" in host.call("greet")
    own = log_in(host.tenant)
    assert "Zanzibar" not in own.get(address).text
    assert "arguments.name" not in own.get(f"/admin/toolhub/tenant/{host.tenant.pk}/try/?tool=greet").text
    own.post(address, {"enabled": "on", "name": "", "fixed.name": "Other"})
    assert Grant.objects.get(name="greet").fixed_arguments == {"name": "Zanzibar"}


def test_a_keys_page_says_why_it_cannot_call_a_tool(admin, platform, make_tenant):
    key = keys.create_key(platform, make_tenant(), NewKey(tools=["ping"])).key
    page = admin.get(f"/admin/toolhub/apikey/{key.pk}/change/").text
    assert "It can call 1 of" in page
    assert page.count("matches none of the key") == 2


def test_a_rotated_key_overlaps_and_the_dashboard_warns_of_its_end(admin, host):
    assert "will expire" not in admin.get("/admin/").text
    page = admin.post(f"/admin/toolhub/apikey/{host.key.pk}/change/", {"overlap_hours": "2"})
    assert Endpoint(host.url, re.search(TOKEN, page.text)[0]).call("ping") == host.call("ping") == "pong"
    assert ApiKey.objects.get(pk=host.key.pk).expires_at < timezone.now() + timedelta(hours=2)
    assert "1 key will expire" in admin.get("/admin/").text


def test_a_deleted_tenant_keeps_its_log_and_can_be_restored(admin, host):
    host.call("ping")
    eventually(host.tenant.calls.exists)
    address = f"/admin/toolhub/tenant/{host.tenant.pk}"
    assert admin.get(f"{address}/delete/").status_code == 405
    admin.post(f"{address}/delete/")
    eventually(lambda: host.try_call("ping").status_code == 401)
    assert "basics/ping" in admin.get(f"/admin/toolhub/call/?tenant={host.tenant}").text
    admin.post(f"{address}/restore/")
    eventually(lambda: host.try_call("ping").status_code == 200)


def test_try_it_runs_the_tool_and_logs_who_tried(admin, make_tenant):
    address = f"/admin/toolhub/tenant/{make_tenant().pk}/try/?tool=calculate"
    page = admin.post(address, {"arguments.operation": "multiply", "arguments.x": "6", "arguments.y": "7"}).text
    assert "<pre>42</pre>" in page
    assert "tools/call" in page
    assert list(Call.objects.filter(tool="basics/calculate", key=None).values_list("caller", "outcome")) == [
        ("person0 (Try it)", "ok")
    ]


def test_a_text_argument_is_fixed_as_empty_and_freed_again(admin, make_tenant):
    grant = make_tenant().grants.get(tool__name="hello")
    address = f"/admin/toolhub/grant/{grant.pk}/change/"

    def save(fields):
        assert admin.post(address, fields).status_code == 302
        grant.refresh_from_db()
        return grant.fixed_arguments

    assert save({"enabled": "on", "fixed.name:empty": "on"}) == {"name": ""}
    assert save(Filled(admin.get(address).text).fields) == {"name": ""}
    assert save({"enabled": "on"}) == {}


def test_a_search_among_the_deleted_stays_among_them(admin):
    assert 'name="deleted"' in admin.get("/admin/toolhub/tenant/?deleted=1").text
    assert 'name="deleted"' not in admin.get("/admin/toolhub/tenant/").text
