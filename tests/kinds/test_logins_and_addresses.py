"""What holds for every kind that reaches a service: personal credentials, and addresses that a tenant may not name."""

import base64
from pathlib import Path

import pytest

from tests.kinds.test_email import MAIL, serve_mail  # noqa: F401 - a fixture
from tests.support.lark import APP, Lark
from tests.support.web import WebService, reply
from toolhub.models import ChangeOrigin
from toolhub.services.actors import Actor
from toolhub.services.credentials import credentials
from toolhub.services.credentials.credentials import CredentialValues
from toolhub.services.errors import Forbidden
from toolhub.services.inputs.sources import SourceInput
from toolhub.services.sources.drafts import draft_source

pytestmark = pytest.mark.once
SHOP = Path(__file__).with_name("openapi") / "shop.yaml"
YOURS = "Your own or your tenant's credential"


@pytest.fixture
def bringing(platform, make_tenant, connect):
    """The Endpoint of a new tenant that brings these values to the source `own`."""

    def bringing(**values):
        tenant = make_tenant(tools=["own/*"])
        credentials.set_values(platform, "own", tenant, "tenant", CredentialValues(secrets=values))
        return connect(tenant)

    return bringing


@pytest.fixture
def web():
    def answer(request):
        seen = f"{request.headers['authorization']} {request.target}"
        return reply(seen.encode(), 401 if "wrong" in seen else 200)

    with WebService(answer) as web:
        yield web


def test_an_imported_api_gets_each_tenants_key(web, make_source, bringing):
    where = {"document": str(SHOP), "base_url": web.url, "allow_private_network": True}
    make_source("own", kind="openapi", **where, query={"shop_pass": "${tenant.PASS}"})
    one, other = bringing(PASS="first & only"), bringing(PASS="the-wrong-one")

    assert one.call("listOrders").endswith("shop_pass=***")
    assert web.last.target == "/orders?shop_pass=first+%26+only"
    assert YOURS in other.error("listOrders")
    assert "shop_pass" not in one.tools()["listOrders"]["inputSchema"]["properties"]


def test_a_cluster_gets_each_tenants_login(web, make_source, bringing):
    url = web.url.replace("//", "//${tenant.USER}:${tenant.PASSWORD}@")
    make_source("own", kind="elasticsearch", url=url, allow_private_network=True)
    assert bringing(USER="ada", PASSWORD="p@ss/word").call("elasticsearch_query", path="/") == "*** /"
    assert web.last.headers["authorization"] == f"Basic {base64.b64encode(b'ada:p@ss/word').decode()}"

    make_source("own", kind="elasticsearch", url=web.url, api_key="${tenant.KEY}", allow_private_network=True)
    assert bringing(KEY="the-right-one").call("elasticsearch_query", path="/") == "ApiKey *** /"
    assert YOURS in bringing(KEY="the-wrong-one").error("elasticsearch_query", path="/")


def test_lark_gets_each_tenants_app(make_source, bringing):
    message = {"email": "ada@example.com", "text": "Hello"}
    with Lark() as lark:
        make_source("own", **lark.settings | {"app_id": "${tenant.ID}", "app_secret": "${tenant.SECRET}"})
        bringing(ID=APP["app_id"], SECRET=APP["app_secret"]).call("send_lark_text", **message)
        assert YOURS in bringing(ID=APP["app_id"], SECRET="the-wrong-one").error("send_lark_text", **message)
    assert len(lark.delivered) == 1


def test_mail_goes_with_each_tenants_login_and_sender(serve_mail, make_source, bringing):  # noqa: F811
    mailbox = serve_mail()
    own = {"username": "${tenant.USER}", "password": "${tenant.PASSWORD}", "sender": "${tenant.FROM}"}
    make_source("own", **mailbox.settings | own)
    values = {"USER": "toolhub", "PASSWORD": "the-mail-password", "FROM": "Grace <grace@example.com>"}

    bringing(**values).call("send_email", **MAIL)
    assert YOURS in bringing(**values | {"PASSWORD": "the-wrong-one"}).error("send_email", **MAIL)
    assert [each.mail_from for each in mailbox.envelopes] == ["grace@example.com"]


MAILER = {"kind": "email", "sender": "a@example.com", "allowed_recipients": ["example.com"]}


@pytest.mark.parametrize("host", ["127.0.0.1", "api.localhost", "10.1", "[::1]"])
def test_a_tenants_admin_is_told_of_a_private_address_when_saving(make_tenant, host):
    """Drafting connects to nothing."""
    tenant = make_tenant()
    admin = Actor("them", ChangeOrigin.ADMIN, tenant_ids=frozenset([tenant.pk]))
    oauth = {"base_url": "https://api.example", "oauth_client_id": "a", "oauth_client_secret": "b"}
    for settings in (
        {"kind": "http", "base_url": f"http://{host}:9000"},
        {"kind": "http", "oauth_token_url": f"http://{host}/token", **oauth},
        {"kind": "sql", "url": f"postgres://reader@{host}/shop", "describe": True},
        {"host": host.strip("[]"), **MAILER},
    ):
        with pytest.raises(Forbidden, match="private address"):
            draft_source(admin, SourceInput.of_entry("own", settings), tenant)
    draft_source(admin, SourceInput.of_entry("own", {"host": "11.0.0.1", **MAILER}), tenant)
