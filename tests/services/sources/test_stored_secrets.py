import pytest

from tests.support.web import WebService, reply
from toolhub.guards.secrets.encryption import decrypt
from toolhub.models import Source
from toolhub.services.inputs.sources import SourceInput
from toolhub.services.sources import sources
from toolhub.services.sources.stored_secrets import encrypt_older_settings

pytestmark = pytest.mark.once
API = {"kind": "http", "allow_private_network": True, "tools": {"get": {"path": "/"}}}


def test_values_stored_in_the_clear_are_encrypted_and_masked_but_words_are_not_masked(
    make_source, make_tenant, connect
):
    with WebService(lambda request: reply({"echo": f"{request.headers} {request.target}"})) as service:
        source = make_source("api", base_url=service.url, headers={"X-Auth-Mode": "standard"}, **API)
        headers = source.config["headers"] | {"X-Acme-Access": "Bearer 4f9c2e71d0", "X-Env": "production"}
        older = source.config | {"headers": headers, "query": {"appid": "b84a6c1122"}}
        Source.objects.filter(pk=source.pk).update(config=older, secrets_checked=False)

        encrypt_older_settings()

        echoed = connect(make_tenant(tools=["api/*"])).call("get")
        assert service.last.target == "/?appid=b84a6c1122"
    upgraded = Source.objects.get(pk=source.pk)
    assert upgraded.revision == source.revision
    for secret in ("4f9c2e71d0", "b84a6c1122"):
        assert secret not in echoed + str(upgraded.config)
    assert "standard" in echoed
    assert "production" in echoed


def test_an_emptied_secret_stays_and_a_new_token_keeps_its_scheme(make_source, platform):
    source = make_source("api", base_url="http://127.0.0.1:9", headers={"Authorization": "Bearer one-1"}, **API)

    def after(changes=None, secrets=None):
        source.refresh_from_db()
        sources.update_source(platform, source, SourceInput.of_source(source, changes, secrets))
        return decrypt(source.secrets.get().ciphertext)

    assert after({"headers": {"Authorization": ""}}) == "Bearer one-1"
    assert after({"headers": {"Authorization": "two-2"}}) == "Bearer two-2"
    assert after(secrets={"API_HEADERS_AUTHORIZATION": "three-3"}) == "Bearer three-3"
    assert after({"headers": {"Authorization": "Basic four-4"}}) == "Basic four-4"
    assert after({"headers": {"Authorization": "Bearer ${TOKEN}"}}, {"TOKEN": "five-5"}) == "five-5"
    assert after(secrets={"TOKEN": "Bearer six-6"}) == "six-6"
