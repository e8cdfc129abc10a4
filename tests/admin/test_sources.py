import html
import re

from django.core.files.uploadedfile import SimpleUploadedFile

from tests.support.forms import Filled
from toolhub.guards.secrets.encryption import decrypt
from toolhub.models import Secret, Source, Tool
from toolhub.services.tenants import grants

ADD = "/admin/toolhub/source/add/?kind="


def button_fields(page, action):
    return Filled(re.search(rf'<form[^>]*/{action}/".*?</form>', page)[0]).fields


def test_a_secret_is_written_kept_and_never_shown(admin):
    form = {"name": "crm", "enabled": "on", "config.token": "hunter2-hunter2", "config.address": "one"}
    assert "hunter2" not in admin.post(ADD + "probe", form | {"name": "no good"}).text
    assert "settings are valid" in admin.post(ADD + "probe", form | {"test": "1"}).text
    assert not Source.objects.filter(name="crm").exists()

    admin.post(ADD + "probe", form)
    address = f"/admin/toolhub/source/{Source.objects.get(name='crm').pk}/change/"
    page = admin.get(address).text
    assert "hunter2" not in page
    untouched = Filled(page).fields
    assert admin.post(address, untouched | {"prefix": "c"}).status_code == 302
    assert decrypt(Secret.objects.get().ciphertext) == "hunter2-hunter2"
    assert "give the secret CRM_TOKEN again" in admin.post(address, untouched | {"config.address": "two"}).text
    admin.post(address, untouched | {"config.token:remove": "on"})
    assert not Secret.objects.exists()


def test_a_new_source_does_not_replace_one_of_the_same_name(admin, make_source):
    make_source("crm", address="one")
    assert "is taken" in admin.post(ADD + "probe", {"name": "crm", "config.address": "two"}).text
    assert Source.objects.get(name="crm").config == {"address": "one"}


def test_saving_a_form_untouched_changes_no_setting(admin, make_source):
    tool = {
        "method": "post",
        "path": "/a/{id}",
        "description": "\nTwo\r\nlines <b> & é ",
        "input_schema": {"type": "object", "properties": {"id": {"type": "string"}, "q": {}}, "required": ["id"]},
        "arguments": {"q": "query"},
        "read_only": None,
        "slow": False,
    }
    source = make_source(
        "api",
        kind="http",
        base_url="http://127.0.0.1:9",
        allow_private_network=True,
        headers={"Authorization": "Bearer abcdefgh", "X-Empty": "", "X-Padded": "a b"},
        tools={"a.b": tool, "plain": {"path": "/"}},
    )
    address = f"/admin/toolhub/source/{source.pk}/change/"
    assert admin.post(address, Filled(admin.get(address).text).fields).status_code == 302
    after = Source.objects.get(pk=source.pk)
    assert (after.config, after.revision) == (source.config, source.revision)


def test_an_uploaded_document_is_read_in_its_own_encoding(admin):
    document = "openapi: 3.0.0\r\ninfo: {title: T, version: '1'}\r\npaths:\r\n  /a:\r\n    get:\r\n"
    document += "      operationId: menu\r\n      summary: Café\r\n      responses: {}\r\n"
    form = {"enabled": "on", "config.base_url": "http://127.0.0.1:9", "config.allow_private_network": "on"}
    for encoding in ("utf-8-sig", "utf-16"):
        upload = SimpleUploadedFile("api.yaml", document.encode(encoding))
        admin.post(ADD + "openapi", form | {"name": encoding, "config.document_text:file": upload})
        assert "Café" in Tool.objects.get(source__name=encoding).description


def test_a_tenants_admin_has_no_field_for_a_host_path(log_in, make_tenant, tmp_path):
    tenant = make_tenant()
    own, address = log_in(tenant), f"/admin/toolhub/tenant/{tenant.pk}/sources/add/?kind=probe"
    assert "config.journal" not in own.get(address).text
    own.post(address, {"name": "mine", "config.journal": tmp_path / "x"})
    assert "journal" not in tenant.sources.get().config


def test_a_tenants_admin_does_not_see_settings_that_only_the_platform_may_give(
    log_in, make_tenant, make_source, tmp_path
):
    tenant = make_tenant()
    source = make_source(tenant=tenant, journal=str(tmp_path / "journal"))
    assert log_in(tenant).get(f"/admin/toolhub/source/{source.pk}/change/").status_code == 403


def test_only_the_held_change_that_was_shown_is_accepted(admin, make_source):
    source = make_source(hold=True, tools={"echo": {"description": "Old."}})
    make_source(hold=True, tools={"echo": {"description": "New\u200b."}})
    assert "1 new or changed tool to accept" in admin.get("/admin/").text
    address = f"/admin/toolhub/source/{source.pk}/"
    page = admin.get(address).text
    assert re.search(r"<del.*Old\..*<ins.*New\\u200b\.", html.unescape(page), re.DOTALL)

    make_source(hold=True, tools={"echo": {"description": "Newer."}})
    admin.post(address + "accept/", button_fields(page, "accept"))
    assert source.tools.get().state == "held"
    admin.post(address + "accept/", button_fields(admin.get(address).text, "accept"))
    assert source.tools.values_list("state", "description").get() == ("active", "Newer.")


def test_a_read_only_hint_is_confirmed_from_the_sources_page(admin, make_source):
    source = make_source(tools={"echo": {"read_only_is_hint": True}})
    address = f"/admin/toolhub/source/{source.pk}/"
    assert not source.tools.get().read_only
    admin.post(address + "confirm/", button_fields(admin.get(address).text, "confirm"))
    assert source.tools.get().read_only
    assert "Reloaded the tools. None changed." in admin.post(address + "reload/", follow=True).text


def test_a_schema_that_holds_itself_has_a_form_of_bounded_size(admin, make_source, make_tenant):
    schema = {"type": "object", "properties": {name: {"$ref": "#"} for name in "abcdefgh"} | {"n": {"type": "integer"}}}
    make_source(tools={"echo": {"input_schema": schema}})
    address = f"/admin/toolhub/tenant/{make_tenant(tools=['probe/*']).pk}/try/?tool=echo"
    assert len(admin.get(address).text) < 1_000_000
    assert '"arguments": {"a": {"b": {"n": 5}}}' in html.unescape(admin.post(address, {"arguments.a.b.n": "5"}).text)
    assert "Write a number" in admin.post(address, {"arguments.n": "five"}).text


def test_a_tenants_admin_is_not_offered_the_other_tools_of_a_reserved_source(
    log_in, platform, make_tenant, make_source, tmp_path
):
    tenant = make_tenant()
    source = make_source(tenant=tenant, journal=str(tmp_path / "journal"), tools={"echo": {}, "withheld": {}})
    grants.grant_tools(platform, tenant, ["probe/echo"])
    own, address = log_in(tenant), f"/admin/toolhub/tenant/{tenant.pk}/tools/"
    assert "withheld" not in own.get(address).text
    own.post(address, {"tools": list(source.tools.values_list("pk", flat=True)), "follow": source.pk})
    assert [grant.tool.name for grant in tenant.grants.filter(tool__source=source)] == ["echo"]


def test_a_mistake_in_a_json_box_is_named_with_its_line(admin):
    form = {"name": "api", "config.tools": "0", "config.tools.0:key": "find"}
    page = admin.post(ADD + "http", form | {"config.tools.0.input_schema": '{\r\n"title": "é",\r\nrequired: []}'}).text
    assert re.search("Write this as JSON.* on line 3", page)


def test_saving_a_source_says_which_tools_differ(admin, make_source):
    source = make_source("api", kind="http", base_url="http://127.0.0.1:9", tools={"old": {"path": "/"}})
    address = f"/admin/toolhub/source/{source.pk}/change/"
    renamed = Filled(admin.get(address).text).fields | {"config.tools.0:key": "new"}
    assert "Added: new. Gone: old." in admin.post(address, renamed, follow=True).text


def test_a_source_says_what_comes_next_and_does_not_ask_for_its_kind(admin, make_source, make_tenant):
    address = f"/admin/toolhub/source/{make_source().pk}/"
    assert 'name="kind"' not in admin.get(f"{address}change/").text
    assert "No tenant has these tools" in admin.get(address).text
    make_tenant(tools=["probe/*"])
    assert "No tenant has these tools" not in admin.get(address).text
