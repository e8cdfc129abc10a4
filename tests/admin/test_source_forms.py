"""The pages of sources and grants, as an admin fills them in."""

import html
import json
import re

import pytest

from tests.support.forms import Filled, confirming
from tests.support.members import Member
from tests.support.web import WebService
from toolhub.guards.secrets.encryption import decrypt
from toolhub.models import Source
from toolhub.services.inputs.tenants import GrantTerms, NewKey
from toolhub.services.tenants import grants, keys

pytestmark = pytest.mark.once
ADD = "/admin/toolhub/source/add/?kind="
API = {"kind": "http", "base_url": "http://127.0.0.1:9", "allow_private_network": True, "tools": {"get": {"path": "/"}}}


def form_of(admin, address, *without):
    fields = Filled(admin.get(address).text).fields
    return {name: value for name, value in fields.items() if name not in without}


def errors_in(response):
    return [html.unescape(each) for each in re.findall(r'class="th-error"[^>]*>([^<]*)', response.text)]


def takes(*names, **more):
    return {"echo": {"input_schema": {"type": "object", "properties": {n: {"type": "string"} for n in names}, **more}}}


def test_the_secret_tick_decides_how_a_value_is_stored(admin, make_source):
    source = make_source("api", headers={"X-Access": "Bearer 4f9c2e71", "X-Env": "production"}, **API)
    address = f"/admin/toolhub/source/{source.pk}/change/"
    access, env = "config.headers.0", "config.headers.1"

    def save(changes, *unticked):
        response = admin.post(address, form_of(admin, address, *(f"{row}:secret" for row in unticked)) | changes)
        source.refresh_from_db()
        secrets = sorted(decrypt(each.ciphertext) for each in source.secrets.all())
        return errors_in(response) or (source.config["headers"]["X-Env"], secrets)

    assert [f"{row}:secret" in form_of(admin, address) for row in (access, env)] == [True, False]
    assert save({access: ""}) == ("production", ["Bearer 4f9c2e71"])
    assert save({access: "d0b84a6c", env: "k3y-77"}) == ("${API_HEADERS_X_ENV}", ["Bearer d0b84a6c", "k3y-77"])
    assert "Type the value again" in save({}, env)[0]
    assert save({env: "acme-7"}, env) == save({}) == ("${plain:acme-7}", ["Bearer d0b84a6c"])
    assert save({env: "json", f"{env}:secret": "on"}) == ("${API_HEADERS_X_ENV}", ["Bearer d0b84a6c", "json"])


def test_two_tabs_on_a_source_and_on_terms_lose_nothing(admin, make_source, make_tenant):
    source = make_source("api", **API)
    address = f"/admin/toolhub/source/{source.pk}/change/"
    one, other = form_of(admin, address), form_of(admin, address)
    admin.post(address, one | {"config.tools": ["0", "n"], "config.tools.n:key": "new", "config.tools.n.path": "/n"})
    admin.post(address, other | {"config.max_reply_bytes": "1.5 MB"})
    source.refresh_from_db()
    assert (list(source.config["tools"]), source.config["max_reply_bytes"]) == (["get", "new"], 1_500_000)
    assert form_of(admin, address)["config.max_reply_bytes"] == ["1500 kB"]

    grant = make_tenant().grants.get(tool__name="hello")
    address = f"/admin/toolhub/grant/{grant.pk}/change/"
    one, other = form_of(admin, address), form_of(admin, address)
    admin.post(address, one | {"fixed.name": "Ada"})
    admin.post(address, other | {"rate_limit": "5/minute"})
    grant.refresh_from_db()
    assert (grant.fixed_arguments, grant.rate_limit) == ({"name": "Ada"}, "5/minute")


def test_an_error_opens_its_fold_and_speaks_of_labels(admin):
    assert '<details class="th-fold">' in admin.get(ADD + "http").text
    with WebService() as service:
        form = {"name": "api", "config.base_url": service.url}
        private = admin.post(
            ADD + "http",
            form | {"test": "1", "config.tools": "n", "config.tools.n:key": "get", "config.tools.n.path": "/"},
        )
    assert "“Allow private network”" in errors_in(private)[0]
    refused = admin.post(ADD + "http", form | {"config.oauth_client_id": "a"})
    assert errors_in(refused) == ["OAuth needs all of “OAuth token URL”, “OAuth client ID” and “OAuth client secret”"]
    assert re.search(r'<details class="th-fold" open>((?!</details>).)*th-error', refused.text, re.DOTALL)
    mail = {"name": "mail", "config.host": "mail.test", "config.sender": "a@mail.test", "config.timeout_seconds": "0"}
    assert errors_in(admin.post(ADD + "email", mail)) == ["Add at least one.", "Give a number above 0."]
    huge = admin.post(ADD + "http", form | {"config.max_reply_bytes": "900 GB"})
    assert errors_in(huge) == ["Give 100 MB or less."]
    assert errors_in(admin.post(ADD + "mcp", {"name": "bare"})) == ["Give either “URL” or “Command”"]
    assert "Write a size" in errors_in(admin.post(ADD + "http", {"config.max_reply_bytes": "1,5 MB"}))[0]


def test_operations_are_ticked_from_a_list(admin):
    paths = {f"/{name}": {"get": {"operationId": name, "responses": {}}} for name in ("pets", "owners")}
    document = json.dumps({"openapi": "3.0.0", "info": {"title": "T", "version": "1"}, "paths": paths})
    form = {"name": "api", "enabled": "on", "config.document_text": document, "config.operations": "pets"}
    form |= {"config.base_url": "http://127.0.0.1:9", "config.allow_private_network": "on"}
    listed = admin.post(ADD + "openapi", form | {"list": "1"}).text
    assert re.findall(r'name="config.operations" value="(\w+)"( checked)?', listed) == [
        ("pets", " checked"),
        ("owners", ""),
    ]
    admin.post(ADD + "openapi", Filled(listed).fields)
    assert [tool.name for tool in Source.objects.get(name="api").tools.all()] == ["pets"]


def test_try_it_refuses_an_empty_required_field(admin, make_source, make_tenant):
    make_source(tools=takes("id", required=["id"]))
    address = f"/admin/toolhub/tenant/{make_tenant(tools=['probe/*']).pk}/try/?tool=echo"
    refused = admin.post(address, form_of(admin, address))
    assert (errors_in(refused), "Not run yet" in refused.text) == (["This field is required."], True)
    assert '"arguments": {"id": ""}' in html.unescape(admin.post(address, {"arguments.id:empty": "on"}).text)


def test_a_lost_fixed_argument_is_explained_and_stays_until_it_is_replaced(admin, platform, make_source, make_tenant):
    make_source(tools=takes("account"))
    grant = make_tenant(tools=["probe/*"]).grants.get()
    grants.update_grant(platform, grant, GrantTerms(fixed_arguments={"account": "7"}, approval=True, name="mine"))
    make_source(tools=takes("account_id", "memo"))
    tab = admin.get(f"/admin/toolhub/tenant/{grant.tenant_id}/tools/").text
    for text in ("no longer has the fixed argument account", "fixed arguments", "needs approval", "probe/echo"):
        assert text in tab
    address = f"/admin/toolhub/grant/{grant.pk}/change/"
    for changes, fixed in (
        ({"rate_limit": "1/hour"}, {"account": "7"}),
        ({"fixed.memo": "unrelated"}, {"account": "7", "memo": "unrelated"}),
        ({"fixed.account_id": "7"}, {"account_id": "7", "memo": "unrelated"}),
    ):
        assert admin.post(address, form_of(admin, address) | changes).status_code == 302
        grant.refresh_from_db()
        assert grant.fixed_arguments == fixed


def test_a_loss_is_named_and_waits_for_a_yes(admin, platform, server, make_source, make_tenant):
    def asked(address, fields, is_done):
        question = admin.post(address, fields).text
        assert not is_done()
        assert admin.post(address, fields | confirming(question)).status_code == 302
        assert is_done()
        return html.unescape(question)

    source = make_source("api", headers={"X-Token": "${member.TOKEN}"}, **API)
    tenant = make_tenant(tools=["api/*"])
    Member(server, tenant, "ada", "member").give(source, TOKEN="4f9c2e71")
    keys.create_key(platform, tenant, NewKey(name="robot", tools=["get"]))
    settings, grant = f"/admin/toolhub/source/{source.pk}/change/", tenant.grants.get()

    moved = form_of(admin, settings) | {"config.base_url": "http://127.0.0.1:9/v2"}
    assert "credentials of 1 member" in asked(settings, moved, lambda: not source.credentials.exists())
    terms = f"/admin/toolhub/grant/{grant.pk}/change/"
    renamed = form_of(admin, terms) | {"name": "fetch"}
    assert "loses get" in asked(terms, renamed, tenant.grants.filter(name="fetch").exists)
    grants.update_grant(platform, grant, GrantTerms(name=""))
    prefixed = form_of(admin, settings) | {"prefix": "a"}
    assert "loses get" in asked(settings, prefixed, source.tools.filter(public_name="a_get").exists)

    paste = {"text": json.dumps({"wiki": {"url": "https://wiki.example/mcp", "disabled": True}}), "import": "1"}
    admin.post("/admin/toolhub/import/", paste)
    Source.objects.filter(name="wiki").update(prefix="w")
    replaced = Source.objects.filter(name="wiki", prefix="").exists
    assert "set for: prefix" in asked("/admin/toolhub/import/", paste | {"replace": "on"}, replaced)
