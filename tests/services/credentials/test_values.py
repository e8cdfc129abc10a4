"""Secrets that each tenant or member types in."""

import base64
import sys
import uuid

import psycopg
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from tests.api.conftest import Api
from tests.manifest.conftest import run
from tests.support.processes import eventually
from tests.support.web import WebService, reply
from toolhub.guards.secrets import encryption, references
from toolhub.kinds import get_kind
from toolhub.models import Change, Credential, Source
from toolhub.services.errors import Invalid
from toolhub.services.inputs.sources import SourceInput
from toolhub.services.inputs.tenants import GrantTerms, NewKey
from toolhub.services.installation.secret_key import rotate_secret_key
from toolhub.services.people import members
from toolhub.services.sources import sources
from toolhub.services.sources.drafts import draft_source
from toolhub.services.tenants import grants, keys

WHO = {"who": {"description": "Says who calls.", "path": "/who"}}
#: An MCP server that tells its process, its home and its token, backwards so that it is not masked.
TELLER = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    told = f"{os.getpid()} {os.environ['HOME']} {os.environ['API_TOKEN'][::-1]}"
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "teller", "version": "1"}},
        "tools/list": {"tools": [{"name": "tell", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": told}]},
    }.get(asked["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""


@pytest.fixture
def web():
    with WebService(lambda request: reply({"saw": request.headers["authorization"]})) as web:
        yield web


@pytest.fixture
def make_crm(web, make_source):
    def make_crm(whose="member", **settings):
        headers = {"Authorization": f"Bearer ${{{whose}.TOKEN}}"}
        usual = {"base_url": web.url, "allow_private_network": True, "headers": headers, "tools": WHO}
        return make_source("crm", kind="http", **usual | settings)

    return make_crm


@pytest.fixture
def sent(web):
    """The Authorization header that a host's call arrives with, or the error that it gets."""

    def sent(host):
        result = host.result("tools/call", {"name": "who", "arguments": {}})
        return result["content"][0]["text"] if result["isError"] else web.last.headers["authorization"]

    return sent


def test_each_member_calls_with_their_own_and_nobody_borrows(make_crm, make_tenant, member_of, connect, web, sent):
    crm = make_crm(secrets={"TOKEN": "loading-token"})
    tenant = make_tenant(tools=["crm/*"])
    ada, bob, eve = (member_of(tenant) for _ in range(3))
    ada.give(crm, TOKEN=" token-of-ada\n")
    bob.give(crm, TOKEN="token-of-bob")
    eventually(lambda: sent(bob.host) == "Bearer token-of-bob")
    port = web.last.client_port
    assert sent(ada.host) == "Bearer token-of-ada"
    assert web.last.client_port != port
    assert "token-of-ada" not in ada.host.call("who")

    before = len(web.requests)
    assert f"{tenant.url.partition('/t/')[0]}{eve.page}" in eve.host.error("who")
    assert "is no member" in connect(tenant).error("who")
    assert len(web.requests) == before
    kept = [ada.browser.get(ada.page).text, *map(str, Credential.objects.values()), *map(str, Change.objects.values())]
    assert "token-of" not in "".join(kept)


def test_replacing_and_removing_take_effect(make_crm, make_tenant, member_of, platform, sent):
    crm = make_crm()
    ada = member_of(make_tenant(tools=["crm/*"]))
    for token in ("first-token", "second-token"):
        ada.give(crm, TOKEN=token)
        eventually(lambda: sent(ada.host) == f"Bearer {token}")  # noqa: B023
    ada.wish(crm, "remove")
    eventually(lambda: "needs your own credential" in sent(ada.host))
    ada.give(crm, TOKEN="third-token")
    members.remove_member(platform, ada.membership)
    assert not Credential.objects.exists()


def test_a_tenant_sets_its_own_by_the_api_or_the_admin(
    make_crm, make_tenant, member_of, connect, server, platform, sent
):
    crm = make_crm("tenant")
    one, other, stranger = make_tenant(tools=["crm/*"]), make_tenant(tools=["crm/*"]), make_tenant()
    api, outside = (
        Api(server, keys.create_key(platform, each, NewKey(), provisioning=True).token) for each in (one, stranger)
    )
    path, body = f"tenants/{one.slug}/credentials/", {"secrets": {"TOKEN": "token-of-one"}}
    assert api(f"GET {path}")["results"] == [{"source": "crm", "secrets": ["TOKEN"], "set_at": None}]
    assert list(api.refused(f"PUT {path}crm/", {"secrets": {}})) == ["secrets.TOKEN"]
    assert "line break" in api.refused(f"PUT {path}crm/", {"secrets": {"TOKEN": "a\r\nHost: b"}})["secrets"]
    outside(f"PUT {path}crm/", body, 404)
    outside(f"PUT tenants/{stranger.slug}/credentials/crm/", body, 404)
    api(f"PUT {path}crm/", body)
    host = connect(one)
    eventually(lambda: sent(host) == "Bearer token-of-one")

    admin, plain = member_of(other, "admin"), member_of(other)
    admin.page = f"/admin/toolhub/tenant/{other.pk}/credentials/"
    assert admin.page in sent(plain.host)
    plain.give(crm, TOKEN="not-allowed")
    assert Credential.objects.count() == 1
    admin.give(crm, TOKEN="token-of-other")
    eventually(lambda: sent(plain.host) == "Bearer token-of-other")
    api(f"DELETE {path}crm/")
    eventually(lambda: "needs this tenant's own" in sent(host))


def test_only_a_new_address_asks_everyone_again(make_crm, make_tenant, member_of, platform, web, sent):
    crm = make_crm(secrets={"TOKEN": "loading-token"})
    ada = member_of(make_tenant(tools=["crm/*"]))
    ada.give(crm, TOKEN="token-of-ada")
    crm = sources.update_source(
        platform, crm, SourceInput.of_source(crm, {"timeout_seconds": 9}, {"TOKEN": "another-token"})
    ).source
    eventually(lambda: sent(ada.host) == "Bearer token-of-ada")
    sources.update_source(platform, crm, SourceInput.of_source(crm, {"base_url": f"{web.url}/elsewhere"}))
    eventually(lambda: "needs your own credential" in sent(ada.host))
    assert all(each.target == "/who" for each in web.requests)


def test_jobs_and_scripts_use_their_callers(make_crm, make_source, make_tenant, member_of, platform, web):
    crm = make_crm()
    make_source("flow", kind="script", tools={"both": {"description": "Asks.", "code": "return await call('who')"}})
    tenant = make_tenant(tools=["crm/*", "flow/*"])
    grants.update_grant(platform, grants.find_grant(tenant, "crm/who"), GrantTerms(slow=True))
    ada, eve = member_of(tenant), member_of(tenant)
    ada.give(crm, TOKEN="token-of-ada")
    for tool in ("who", "both"):
        web.requests.clear()
        eventually(lambda: ada.host.try_call(tool) and web.requests)  # noqa: B023
        assert web.last.headers["authorization"] == "Bearer token-of-ada"
        assert eve.page in eve.host.error(tool)


@pytest.mark.once
def test_each_member_is_their_own_role_in_a_database(make_source, make_tenant, member_of, postgres):
    url = URL(postgres.new_database())
    roles = [f"{name}_{uuid.uuid4().hex[:8]}" for name in ("ada", "bob")]
    with psycopg.connect(str(url), autocommit=True) as database:
        for role in roles:
            database.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'p@ss/word'")
    source = make_source(
        "db",
        kind="sql",
        url=f"postgres://${{member.USER}}:${{member.PASSWORD}}@{url.host}:{url.port}{url.path}",
        allow_private_network=True,
        tools={"who": {"description": "Says who calls.", "statement": "SELECT upper(current_user) AS who"}},
    )
    tenant = make_tenant(tools=["db/*"])
    for role in roles:
        member = member_of(tenant)
        member.give(source, USER=role, PASSWORD="p@ss/word")
        eventually(lambda: role.upper() in member.host.try_call("who").text)  # noqa: B023


@pytest.mark.once
def test_each_credential_has_its_own_process_and_home(make_source, make_tenant, member_of):
    source = make_source(
        "up", kind="mcp", command=sys.executable, args=["-c", TELLER], env={"API_TOKEN": "${member.T}"}
    )
    tenant = make_tenant(tools=["up/*"])
    ada, bob = member_of(tenant), member_of(tenant)
    assert "not an address" in ada.give(source, T="http://127.0.0.1:9/").text
    ada.give(source, T="token-of-ada")
    bob.give(source, T="token-of-bob")
    eventually(lambda: "needs your own" not in bob.host.try_call("tell").text)
    first, second = (each.host.call("tell").split() for each in (ada, bob))
    assert (first[2][::-1], second[2][::-1]) == ("token-of-ada", "token-of-bob")
    assert first[1] != second[1]


@pytest.mark.parametrize(
    ("kind", "entry"),
    [
        ("http", {"base_url": "${member.X}"}),
        ("http", {"base_url": "http://${member.X}.localhost/"}),
        ("http", {"base_url": "http://localhost:${member.X}/a@b"}),
        ("http", {"base_url": "http://localhost/${member.X}"}),
        ("http", {"base_url": "http://localhost/?target=${member.X}"}),
        ("http", {"base_url": "http://localhost/", "headers": {"Host": "${tenant.X}"}}),
        ("sql", {"url": "postgres://me@localhost/${tenant.X}"}),
        ("mcp", {"command": "${member.X}"}),
        ("mcp", {"command": "sh", "args": ["-c", "run --token=${member.X}"]}),
        ("mcp", {"command": "node", "args": ["${member.X}"]}),
        ("mcp", {"command": "node", "env": {"NODE_OPTIONS": "${member.X}"}}),
        ("mcp", {"command": "node", "env": {"GIT_ASKPASS": "${member.X}"}}),
        ("mcp", {"command": "node", "env": {"TOKEN_URL": "${member.X}"}}),
    ],
)
@pytest.mark.once
def test_a_personal_secret_cannot_stand_where_it_would_steer(make_source, kind, entry):
    with pytest.raises(Invalid, match="could change where requests go"):
        make_source("steered", kind=kind, **entry)


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_a_value_in_a_url_stays_in_its_place(value):
    written = {"base_url": "https://${member.A}:${member.A}@service.test/v1?api_key=${member.A}"}
    url = URL(references.expand(get_kind("http").config_type, written, {"A": value})["base_url"])
    assert (url.host, url.path, url.password, dict(url.query)) == ("service.test", "/v1", value, {"api_key": value})


def test_a_login_in_the_url_is_typed_as_it_is(make_crm, make_tenant, member_of, web, sent):
    crm = make_crm(base_url=web.url.replace("//", "//${member.USER}:${member.PASSWORD}@"), headers={})
    ada = member_of(make_tenant(tools=["crm/*"]))
    ada.give(crm, USER="ada", PASSWORD="p@ss/w#rd%41")
    eventually(lambda: sent(ada.host) == f"Basic {base64.b64encode(b'ada:p@ss/w#rd%41').decode()}")


def test_a_manifest_round_trips_without_the_values(make_crm, make_tenant, member_of, platform, tmp_path):
    crm = make_crm()
    member_of(make_tenant(tools=["crm/*"])).give(crm, TOKEN="token-of-ada")
    exported = run("export")
    assert yaml.safe_load(exported)["sources"]["crm"]["headers"] == {"Authorization": "Bearer ${member.TOKEN}"}
    assert "token-of-ada" not in exported
    (path := tmp_path / "toolhub.yaml").write_text(exported)
    run("apply", path)
    assert Credential.objects.count() == 1
    sources.delete_source(platform, crm)
    run("apply", path)
    assert (Source.objects.get(name="crm").whose, run("export")) == ("member", exported)


def test_rotating_the_secret_key_takes_credentials_along(make_crm, make_tenant, member_of, platform, settings):
    crm = make_crm()
    member_of(make_tenant(tools=["crm/*"])).give(crm, TOKEN="token-of-ada")
    settings.TOOLHUB_SECRET_KEY_FILE = None
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "n" * 60, [settings.SECRET_KEY]
    assert rotate_secret_key(platform).unreadable == []
    ciphertext = Credential.objects.get().ciphertext
    assert (encryption.key_of(ciphertext), "token-of-ada" in encryption.decrypt(ciphertext)) == ("n" * 60, True)


MAIL = {"kind": "email", "host": "127.0.0.1", "allow_private_network": True, "allowed_recipients": ["example.com"]}


@pytest.mark.parametrize("sender", ["${member.FROM}", "Acme <${member.FROM}>"])
@pytest.mark.parametrize("login", [{}, {"username": "tools", "password": "shared"}, {"password": "${member.PASSWORD}"}])
def test_nobody_chooses_a_senders_address_without_a_login_of_their_own(platform, sender, login):
    with pytest.raises(Invalid, match="send as anyone"):
        draft_source(platform, SourceInput.of_entry("mail", MAIL | login | {"sender": sender}))


def test_a_member_may_give_the_name_beside_a_fixed_address(make_source, make_tenant, member_of):
    source = make_source("mail", **MAIL, sender="${member.FROM} <tools@example.com>")
    ada = member_of(make_tenant(tools=["mail/*"]))
    assert "not one plain" in ada.give(source, FROM="<grace@example.com>").text
    assert ada.give(source, FROM="Ada").status_code == 302
    # As version 0.1.0 let it be saved.
    Source.objects.filter(pk=source.pk).update(config=source.config | {"sender": "${member.FROM}"})
    assert "send as anyone" in ada.give(source, FROM="grace@example.com").text
