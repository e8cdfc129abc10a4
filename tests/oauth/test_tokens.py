import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core import serializers
from django.core.management import call_command
from django.db import connection
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken

from tests.support.clients import MODERN, Endpoint, events
from tests.support.processes import eventually
from tests.support.sign_in import VERIFIER, SigningIn, http
from toolhub.guards.secrets import tokens
from toolhub.models import ApiKey, Change, ChangeOrigin, Consent, Installation
from toolhub.services.actors import Actor
from toolhub.services.inputs.people import NewMember
from toolhub.services.inputs.tenants import GrantTerms, NewKey
from toolhub.services.people import accounts, members
from toolhub.services.people.consents import expire_sign_ins
from toolhub.services.tenants import grants, keys


def refused(endpoint):
    return endpoint.try_call("ping").status_code == 401


def test_discovery_is_alike_for_a_tenant_that_does_not_exist(server, tenant):
    answers = set()
    for slug in (tenant.slug, "nobody"):
        challenge = http.post(f"{server.url}/t/{slug}/mcp").headers["www-authenticate"]
        document = http.get(challenge.split('resource_metadata="')[1].rstrip('"'))
        assert document.json()["resource"] == f"{server.url}/t/{slug}/mcp"
        answers.add((challenge + document.text).replace(f"/{slug}/", "/"))
    assert len(answers) == 1


def test_the_resource_keeps_a_final_slash_that_the_host_used(app):
    described = http.get(app.url.replace("/t/", "/.well-known/oauth-protected-resource/t/") + "/").json()
    assert described["resource"] == f"{app.url}/"
    assert app.endpoint(app.redeem(app.code(resource=f"{app.url}/"), resource=f"{app.url}/")).call("ping") == "pong"


def test_a_slug_stays_text_in_the_challenge(server):
    challenge = http.post(f"{server.url}/t/a%22%0d%0ab/mcp").headers["www-authenticate"]
    assert challenge.endswith('/t/a%22%0D%0Ab/mcp"')


def test_a_token_opens_its_own_tenant_alone(app, server, make_tenant, platform):
    other = make_tenant()
    members.add_member(platform, other, NewMember(username=app.browser.user.username))
    host = app.connect()
    assert host.call("ping") == "pong"
    assert refused(Endpoint(other.url, host.token))
    assert app.redeem(app.code(), resource=other.url).json()["error"] == "invalid_target"
    assert app.refresh(host, resource=other.url).json()["error"] == "invalid_target"
    assert (
        http.get(f"{server.url}/api/v1/tenants/", headers={"Authorization": f"Bearer {host.token}"}).status_code == 401
    )


def test_a_token_with_no_resource_opens_nothing(app, member):
    token, later = tokens.new_token(tokens.ACCESS_PREFIX), timezone.now() + timedelta(hours=1)
    AccessToken.objects.create(token=token, user=member.user, application=Application.objects.get(), expires=later)
    assert refused(Endpoint(app.url, token))


def test_a_token_request_without_a_resource_gets_that_of_the_consent(app, make_tenant):
    host = app.endpoint(app.redeem(app.code(), resource=None))
    assert host.call("ping") == "pong"
    assert refused(Endpoint(make_tenant().url, host.token))


def test_neither_a_code_nor_a_refresh_token_calls_tools(app):
    code = app.code()
    refresh_token = app.redeem(code).json()["refresh_token"]
    assert refused(Endpoint(app.url, code))
    assert refused(Endpoint(app.url, refresh_token))


def test_tokens_and_secrets_are_stored_as_hashes(server, tenant, member):
    app = SigningIn(server, tenant, member, token_endpoint_auth_method="client_secret_post")
    secret = app.registered["client_secret"]
    issued = app.redeem(app.code(), client_secret=secret).json()
    rows = [row for model in (AccessToken, RefreshToken, Application, Consent, Change) for row in model.objects.all()]
    stored = serializers.serialize("json", rows) + server.output
    assert [each for each in (secret, issued["access_token"], issued["refresh_token"]) if each in stored] == []


def test_a_client_with_a_secret_must_show_it(server, tenant, member):
    app = SigningIn(server, tenant, member, token_endpoint_auth_method="client_secret_basic")
    code, client_id = app.code(), app.registered["client_id"]
    for auth in (None, (client_id, ""), (client_id, "wrong"), (client_id, Application.objects.get().client_secret)):
        assert app.redeem(code, auth=auth).json()["error"] == "invalid_client"
    assert app.redeem(code, auth=(client_id, app.registered["client_secret"]), client_id=None).status_code == 200


@pytest.mark.parametrize(
    "change",
    [
        {"code_verifier": "w" * 50},
        {"code_verifier": None},
        {"redirect_uri": "http://127.0.0.1:10/callback"},
        {"resource": "http://["},
        {"code_verifier": ["w" * 50, VERIFIER]},
        {"client_id": "unknown"},
        {"client_id": "a\0"},
        {"grant_type": "password", "username": "person0", "password": ""},
        {"grant_type": "client_credentials"},
    ],
    ids=str,
)
def test_a_faulty_token_request_is_refused_and_spoils_nothing(app, change):
    code = app.code()
    assert app.redeem(code, **change).status_code in (400, 401)
    assert app.redeem(code).status_code == 200


def test_a_code_is_for_one_client_and_one_minute(app, server, tenant, member):
    code = app.code()
    assert SigningIn(server, tenant, member).redeem(code).json()["error"] == "invalid_grant"
    assert Grant.objects.get().expires <= timezone.now() + timedelta(minutes=1)
    Grant.objects.update(expires=timezone.now())
    assert app.redeem(code).json()["error"] == "invalid_grant"


def test_a_replayed_code_ends_the_tokens_that_it_brought(app):
    code = app.code()
    host = app.endpoint(app.redeem(code))
    assert host.call("ping") == "pong"
    assert app.redeem(code).json()["error"] == "invalid_grant"
    eventually(lambda: refused(host))
    assert app.refresh(host).json()["error"] == "invalid_grant"


def test_a_used_code_without_its_verifier_ends_nothing(app):
    code = app.code()
    host = app.endpoint(app.redeem(code))
    for verifier in ("w" * 50, None):
        assert app.redeem(code, code_verifier=verifier).json()["error"] == "invalid_grant"
    app.post("revoke", token=code)
    assert app.refresh(host).status_code == 200


def test_a_token_request_may_leave_out_the_redirect_address(app):
    assert app.redeem(app.code(redirect_uri="http://127.0.0.1:10/callback"), redirect_uri=None).status_code == 200


def test_unknown_and_empty_parameters_are_ignored(app):
    code = app.code(redirect_uri="")
    assert app.redeem(code, refresh_token_instance="1", other=["a", "b"], resource="").status_code == 200


def test_a_wrong_secret_is_challenged_in_the_scheme_that_sent_it(app):
    for place in ("token", "revoke"):
        response = app.post(place, ("a", "b"), client_id=None, grant_type="refresh_token", refresh_token="a", token="a")
        assert (response.status_code, response.headers["www-authenticate"]) == (401, 'Basic realm="toolhub"')


def test_an_errors_description_has_only_the_characters_that_oauth_allows(app):
    described = app.redeem(app.code(), resource='é"\\').json()["error_description"]
    assert re.fullmatch(r"[ !#-\[\]-~]+", described)


def test_a_malformed_authorization_header_is_refused(app):
    form = {"grant_type": "refresh_token", "refresh_token": "a", "token": "a"}
    for place, header in itertools.product(["token", "revoke"], [b"Basic \xe9", b"Basic AGE6Yg=="]):
        response = http.post(f"{app.server.url}/oauth/{place}", data=form, headers={"Authorization": header})
        assert response.status_code in (400, 401)


def test_a_replayed_refresh_token_ends_its_successors_and_no_other_host(app):
    first, other = app.connect(), app.connect()
    second = app.endpoint(app.refresh(first))
    assert second.call("ping") == "pong"
    assert app.refresh(first).json()["error"] == "invalid_grant"
    eventually(lambda: refused(second))
    assert app.refresh(second).json()["error"] == "invalid_grant"
    assert other.call("ping") == "pong"
    assert "used twice" in str(Change.objects.get(action="revoked").details)


def test_of_refreshes_at_once_only_one_succeeds(app):
    host = app.connect()
    with ThreadPoolExecutor(4) as threads:
        statuses = sorted(threads.map(lambda _: app.refresh(host).status_code, range(4)))
    assert statuses == [200, 400, 400, 400]


def test_a_refresh_keeps_the_session_and_reloads_nothing(app):
    first = app.connect()
    session, version = first.initialize(), Installation.current_version()
    second = app.endpoint(app.refresh(first))
    assert second.token != first.token
    assert second.post("tools/list", headers=session).status_code == 200
    assert Installation.current_version() == version
    assert app.connect().post("tools/list", headers=session).status_code == 404


def test_a_job_is_fetched_with_the_next_token(app, tenant, platform):
    grants.update_grant(platform, grants.find_grant(tenant, "basics/ping"), GrantTerms(slow=True))
    first, tasks = app.connect().speaking(MODERN), {"extensions": {"io.modelcontextprotocol/tasks": {}}}
    job = {"taskId": first.result("tools/call", {"name": "ping"}, capabilities=tasks)["taskId"]}
    second = app.endpoint(app.refresh(first)).speaking(MODERN)
    eventually(lambda: "pong" in str(second.result("tasks/get", job, capabilities=tasks)))


def test_a_stream_outlasts_its_token_but_not_the_consent(app, tenant, platform):
    host = app.connect()
    headers = {"Authorization": f"Bearer {host.token}", "Accept": "text/event-stream"}
    with http.stream("GET", app.url, headers=headers) as stream:
        notices = events(stream)
        app.endpoint(app.refresh(host))
        grants.withdraw_tools(platform, tenant, [grants.find_grant(tenant, "basics/hello").tool_id])
        assert next(notices)["method"] == "notifications/tools/list_changed"
        keys.revoke_key(platform, ApiKey.objects.get())
        assert list(notices) == []


def test_a_token_expires_even_while_it_is_cached(app):
    host = app.connect()
    assert host.issued["expires_in"] == 3600
    AccessToken.objects.update(expires=timezone.now() + timedelta(seconds=1))
    eventually(lambda: refused(host))
    assert app.endpoint(app.refresh(host)).call("ping") == "pong"


def test_read_only_cannot_be_widened_by_a_refresh(app):
    assert "write_file" in app.connect().tools()
    host = app.endpoint(app.refresh(app.connect(access="read"), scope="tools:read tools:write"))
    assert host.issued["scope"] == "tools:read"
    assert "read_file" in host.tools()
    assert "write_file" not in host.tools()


@pytest.mark.parametrize("ending", ["remove", "disable"])
def test_a_members_tokens_and_keys_end_for_good(app, tenant, member, platform, person, ending):
    person(is_superuser=True)
    host = app.connect()
    own = Endpoint(
        app.url, keys.create_own_key(Actor.of_user(member.user, ChangeOrigin.MEMBER), tenant, NewKey()).token
    )
    pending = app.code()
    assert host.call("ping") == own.call("ping") == "pong"
    if ending == "remove":
        members.remove_member(platform, tenant.memberships.get())
        members.add_member(platform, tenant, NewMember(username=member.user.username))
    else:
        for active in (False, True):
            accounts.update_account(platform, member.user, platform_admin=False, active=active)
    eventually(lambda: refused(host) and refused(own))
    assert app.refresh(host).status_code == app.redeem(pending).status_code == 400


def test_a_host_signs_itself_out_and_no_other(app, server, tenant, member):
    host = app.connect()
    assert SigningIn(server, tenant, member).post("revoke", token=host.token).json()["error"] == "invalid_grant"
    assert app.post("revoke", token="unknown").status_code == 200
    assert ApiKey.objects.get().status == "active"
    assert app.post("revoke", token=host.issued["refresh_token"]).status_code == 200
    eventually(lambda: refused(host))


def test_what_is_unused_is_cleared_away(app, server, tenant, member, monkeypatch):
    idle, busy = app.connect(), app.connect()
    app.code()
    SigningIn(server, tenant, member)
    now = timezone.now()
    for days, clients, consents, tokens_left in [(0, 2, 3, 2), (8, 1, 2, 2), (31, 1, 1, 0), (400, 1, 0, 0)]:
        monkeypatch.setattr(timezone, "now", lambda days=days: now + timedelta(days=days))
        if days == 31:
            Consent.objects.filter(pk=Consent.objects.order_by("pk")[1].pk).update(renewed_at=timezone.now())
        expire_sign_ins()
        standing = Consent.objects.filter(key__revoked_at=None).count()
        assert (Application.objects.count(), standing, AccessToken.objects.count()) == (clients, consents, tokens_left)
    assert not Grant.objects.exists()
    assert app.refresh(idle).status_code == app.refresh(busy).status_code == 400


def test_the_migrations_make_the_tables_that_the_library_expects(platform):
    call_command("makemigrations", "oauth2_provider", check=True, dry_run=True, verbosity=0)
    assert {model._meta.db_table for model in (Application, Grant)} <= set(connection.introspection.table_names())
