import json
from pathlib import Path

import pytest

from tests.support.processes import eventually
from tests.support.web import WebService, reply
from toolhub.kinds.openapi.config import OpenApiConfig
from toolhub.models import Change, Tool
from toolhub.services.errors import Invalid
from toolhub.services.inputs.sources import SourceInput
from toolhub.services.sources.drafts import check_connection, draft_source

pytestmark = pytest.mark.once
SHOP = Path(__file__).with_name("shop.yaml")


@pytest.fixture
def web():
    with WebService(lambda request: reply(SHOP.read_bytes() if ".yaml" in request.target else {"ok": 1})) as web:
        yield web


@pytest.fixture
def shop(web, make_source):
    def shop(**settings):
        usual = {"document": str(SHOP), "base_url": web.url, "allow_private_network": True}
        return make_source("shop", kind="openapi", **usual | settings)

    return shop


@pytest.fixture
def buyer(make_tenant, connect):
    return lambda **key: connect(make_tenant(tools=["shop/*"]), **key)


def test_odd_names_are_tidy_for_hosts_and_original_on_the_wire(web, shop, buyer):
    shop(query={"shop_pass": "open-sesame"})
    host = buyer()
    properties = host.tools()["listOrders"]["inputSchema"]["properties"]
    assert list(properties) == ["StartTime_lt", "ids", "filter", "country", "page_token"]
    host.call("listOrders", StartTime_lt="9", ids=[1, 2], filter={"paid": True}, country="NO", page_token="p")
    query = "StartTime%3C=9&ids%5B%5D=1&ids%5B%5D=2&%24filter%5Bpaid%5D=true&country=NO&shop_pass=open-sesame"
    assert web.last.target == f"/orders?{query}"
    assert (web.last.headers["cookie"], web.last.headers["accept"]) == ("page_token=p", "application/json")


def test_bodies_are_encoded_as_declared(web, shop, buyer):
    shop()
    host = buyer()
    host.call("replaceOrder", id=7, body_id="A7", status=None, parts=[{"id": "B", "parts": [{"id": "C"}]}])
    assert web.last.target == "/orders/7"
    assert web.last.json == {"id": "A7", "status": None, "parts": [{"id": "B", "parts": [{"id": "C"}]}]}
    assert "'id'" in host.error("replaceOrder", id=0, body_id="A7")
    host.call("addNote", text="a&b", labels=["x", "y"])
    assert web.last.body == b"text=a%26b&labels=x%7Cy"
    host.call("addNote")
    assert (web.last.body, web.last.headers["content-type"]) == (b"", None)


def test_swagger_2_is_read_too(web, shop, buyer):
    def operation(*parameters):
        return {"post": {"parameters": parameters}}

    tags = {"name": "tags", "in": "query", "type": "array", "items": {"type": "string"}}
    paths = {
        "/a": operation(tags, {"name": "rows", "in": "body", "schema": {"type": "array"}}),
        "/b": operation({**tags, "collectionFormat": "multi"}, {"name": "f", "in": "formData", "type": "file"}),
    }
    where = {"host": web.url.removeprefix("http://"), "basePath": "/old", "schemes": ["http"]}
    shop(document="", base_url="", document_text=json.dumps({"swagger": "2.0", **where, "paths": paths}))
    host = buyer()
    host.call("post_a", tags=["x", "y"], body=[1])
    assert (web.last.target, web.last.json) == ("/old/a?tags=x,y", [1])
    host.call("post_b", tags=["x", "y"], f="hello")
    assert web.last.target == "/old/b?tags=x&tags=y"
    assert b'name="f"; filename="f.txt"\r\nContent-Type: text/plain\r\n\r\nhello\r\n' in web.last.body


def test_the_admin_learns_what_was_skipped_and_what_is_lacking(web, platform):
    settings = {"kind": "openapi", "document": str(SHOP), "base_url": web.url, "allow_private_network": True}
    report = check_connection(draft_source(platform, SourceInput.of_entry("shop", settings)))
    assert "defines 4 tools" in report
    assert "GET (1)" in report
    assert "orders (3)" in report
    assert "Skipped PUT /notes: it refers to 'other.yaml', which is missing" in report
    assert "credential 'shop_pass' has no value" in report
    assert web.requests == []


def test_operations_are_picked_by_tag_and_method(shop):
    source = shop(tags=["orders"], methods=["get", "DELETE"])
    assert sorted(tool.name for tool in source.tools.all()) == ["delete_orders_id", "listOrders"]
    with pytest.raises(Invalid, match="Did you mean 'orders'"):
        shop(tags=["order"])


def test_a_read_only_key_relies_on_get_only_once_it_is_confirmed(shop, buyer):
    shop()
    host = buyer(read_only=True)
    assert host.tools() == {}
    shop(confirm_read_only=["*"])
    assert list(eventually(host.tools)) == ["listOrders"]


def test_importing_again_shows_the_difference_and_keeps_grants(shop, make_tenant, connect):
    shop()
    host = connect(make_tenant(tools=["shop/listOrders"]))
    shop(document="", document_text=SHOP.read_text().replace("List orders", "Find").replace("addNote", "note"))
    details = Change.objects.filter(action="loaded").latest("pk").details
    assert details == {"changed": ["listOrders"], "added": ["note"], "gone": ["addNote"]}
    assert host.tools()["listOrders"]["description"] == "Find."


def test_a_document_at_a_url_passes_the_guard_and_names_its_server(web, shop, buyer):
    remote = {"document": f"{web.url}/shop.yaml", "base_url": "", "headers": {"X-Api-Key": "open-sesame"}}
    with pytest.raises(Invalid, match="allow_private_network"):
        shop(**remote, allow_private_network=False)
    shop(**remote)
    assert {each.target: each.headers["x-api-key"] for each in web.requests} == {
        "/shop.yaml": None,
        "/other.yaml": None,
    }
    buyer().call("delete_orders_id", id=1)
    assert (web.last.target, web.last.headers["x-api-key"]) == ("/v2/orders/1", "open-sesame")


def test_a_document_cannot_send_credentials_elsewhere(web, shop):
    moved = SHOP.read_text().replace("url: /", "url: https://elsewhere.test/")
    web.answer = lambda request: reply(moved.encode())
    for document in ({"document": f"{web.url}/shop.yaml"}, {"document": "", "document_text": moved}):
        with pytest.raises(Invalid, match="Set base_url"):
            shop(**document, base_url="", headers={"X-Api-Key": "open-sesame"})


def test_a_path_starts_at_the_manifest_and_is_for_platform_admins(installation, tmp_path):
    (tmp_path / "shop.yaml").write_bytes(SHOP.read_text().encode("utf-16"))
    manifest = tmp_path / "hub.yaml"
    manifest.write_text('sources: {pets: {kind: openapi, document: shop.yaml, base_url: "https://pets.example/v3"}}')
    installation.run("apply", manifest)
    assert Tool.objects.filter(source__name="pets").count() == 4
    assert OpenApiConfig(document="shop.yaml").platform_only() == ["document"]
    assert OpenApiConfig(document="https://a.test/shop.yaml").platform_only() == []
