import html
import re

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from django.utils.html import escape

from tests.support.clients import Endpoint
from tests.support.processes import eventually
from toolhub.models import ApiKey, Call, Identity, Invitation
from toolhub.services.errors import Forbidden
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.people import NewAccount, RoleChange
from toolhub.services.inputs.tenants import NewKey, Rotation
from toolhub.services.people import accounts, members
from toolhub.services.tenants import keys

PASSWORD = "correct horse battery"
NEWCOMER = {"username": "newcomer", "password": PASSWORD, "password_again": PASSWORD}


@pytest.fixture(autouse=True)
def _quick_passwords(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def inviter(person, tenant):
    return person(tenant, role="admin")


@pytest.fixture
def link(inviter, tenant):
    page = inviter.post(f"/admin/toolhub/tenant/{tenant.pk}/members/invite/", {"role": "member", "days": 7})
    return html.unescape(re.search(r"<pre>http://[^/]+(.*?)</pre>", page.text)[1])


def make_key(browser, tenant):
    page = browser.post(f"/me/t/{tenant}/keys/", {"name": "laptop"})
    return Endpoint(tenant.url, re.search(r"thk_\w{40}", page.text)[0])


def test_an_invitation_makes_one_member(link, tenant, client):
    assert "too short" in client.post(link, NEWCOMER | {"password": "a", "password_again": "a"}).text
    assert "is taken" in client.post(link, NEWCOMER | {"username": "PERSON0"}).text
    assert "without @" in client.post(link, NEWCOMER | {"username": "ada@example.com"}).text
    assert tenant.url in client.post(link, NEWCOMER, follow=True).text
    assert tenant.memberships.get(user__username="newcomer").role == "member"
    assert Client().post(link, NEWCOMER | {"username": "second"}).status_code == 404
    assert not User.objects.filter(username="second").exists()


def test_opening_a_link_does_not_use_it(link, tenant, person):
    guest = person()
    guest.get(link)
    assert not tenant.memberships.filter(user=guest.user).exists()
    guest.post(link)
    assert tenant.memberships.filter(user=guest.user).exists()


@pytest.mark.parametrize("ending", ["expired", "withdrawn", "inviter demoted", "inviter disabled", "password reset"])
def test_an_invitation_ends(link, inviter, tenant, platform, person, client, ending):
    assert client.get(link).status_code == 200
    if ending == "expired":
        Invitation.objects.update(expires_at=timezone.now())
    elif ending == "withdrawn":
        inviter.post(f"/admin/toolhub/invitation/{Invitation.objects.get().pk}/delete/")
    elif ending == "inviter disabled":
        person(is_superuser=True)
        for active in (False, True):
            accounts.update_account(platform, inviter.user, platform_admin=False, active=active)
    elif ending == "password reset":
        accounts.reset_password(platform, inviter.user)
    else:
        members.set_role(platform, tenant.memberships.get(), RoleChange(role="member"))
    assert client.post(link, NEWCOMER).status_code == 404


def test_the_api_invites(tenant, platform, client):
    api = Client(
        headers={"Authorization": f"Bearer {keys.create_key(platform, tenant, NewKey(), provisioning=True).token}"}
    )
    place = f"/api/v1/tenants/{tenant}/invitations/"
    kept, withdrawn = (api.post(place, {"role": "admin"}, "application/json").json() for _ in range(2))
    assert api.delete(f"{place}{withdrawn['id']}/").status_code == 204
    assert str(kept["id"]) in api.get(place).text
    assert "thi_" not in api.get(place).text
    client.post(kept["link"], NEWCOMER)
    assert client.get("/admin/").status_code == 200


@pytest.mark.parametrize("ending", ["revoked_at", "expires_at"])
def test_an_invitation_ends_with_the_key_that_made_it(tenant, platform, client, ending):
    issued = keys.create_key(platform, tenant, NewKey(), provisioning=True)
    api = Client(headers={"Authorization": f"Bearer {issued.token}"})
    link = api.post(f"/api/v1/tenants/{tenant}/invitations/", {"role": "admin"}, "application/json").json()["link"]
    assert client.get(link).status_code == 200
    ApiKey.objects.update(**{ending: timezone.now()})
    assert client.post(link, NEWCOMER).status_code == 404


def test_a_reset_password_shuts_out_whoever_had_the_old_one(app, member, person, tenant):
    own, host, colleagues = make_key(member, tenant), app.connect(), make_key(person(tenant), tenant)
    Identity.objects.create(user=member.user, issuer="https://login.example", subject="intruder")
    assert own.call("ping") == host.call("ping") == "pong"
    person(is_superuser=True).post(f"/admin/auth/user/{member.user.pk}/password/")
    eventually(lambda: own.try_call("ping").status_code == host.try_call("ping").status_code == 401)
    assert app.refresh(host).json()["error"] == "invalid_grant"
    assert not Identity.objects.exists()
    assert colleagues.call("ping") == "pong"


def test_changing_ones_own_password_keeps_ones_hosts(app, member):
    member.user.set_password(PASSWORD)
    member.user.save()
    member.force_login(member.user)
    host, new = app.connect(), {"password": PASSWORD * 2, "password_again": PASSWORD * 2}
    assert "AI apps still work" in member.post("/me/account/", new | {"present_password": PASSWORD}, follow=True).text
    assert app.refresh(host).status_code == 200


def test_a_member_is_kept_out_of_the_admin(member, tenant):
    for path in ("/", "/admin/", f"/admin/toolhub/tenant/{tenant.pk}/keys/add/"):
        assert member.get(path, follow=True).redirect_chain[-1][0] == f"/me/t/{tenant}/"
    assert member.post(f"/admin/toolhub/tenant/{tenant.pk}/keys/add/").status_code == 302
    assert not ApiKey.objects.exists()


def test_both_logins_share_one_throttle_and_stay_on_this_site(platform):
    accounts.create_account(platform, NewAccount(username="ada", password=PASSWORD))
    right, wrong = {"username": "ada", "password": PASSWORD}, {"username": "ada", "password": "wrong"}
    for elsewhere in ("https://other.example/", "//other.example/", "/\\other.example/", "me:account"):
        assert Client().post("/me/login/", right, query_params={"next": elsewhere})["Location"] == "/me/"
    assert [Client().post(each, wrong).status_code for each in ["/admin/login/", "/me/login/"] * 3] == [200] * 5 + [429]


def test_a_member_sees_and_ends_only_their_own(app, member, person, tenant, make_tenant):
    host, colleague = app.connect(), person(tenant)
    host.call("hello", name="mine")
    make_key(colleague, tenant).call("hello", name="theirs")
    eventually(lambda: Call.objects.filter(tenant=tenant).count() == 2)
    pages = {each: member.get(f"/me/t/{tenant}/{each}/").text for each in ("hosts", "keys", "calls")}
    assert "Notebook" in pages["hosts"]
    assert "laptop" not in pages["keys"]
    assert ("mine" in pages["calls"], "theirs" in pages["calls"]) == (True, False)
    assert Call.objects.filter(caller="person0: Notebook").exists()
    disconnect = f"/me/t/{tenant}/keys/{ApiKey.objects.get(user=member.user).pk}/revoke/"
    assert colleague.post(disconnect).status_code == 404
    assert member.post(f"/me/t/{make_tenant()}/keys/", {}).status_code == 404
    assert "Disconnected Notebook" in member.post(disconnect, follow=True).text
    eventually(lambda: host.try_call("ping").status_code == 401)


def test_a_member_finds_and_opens_only_their_own_failed_call(member, person, tenant):
    host = make_key(member, tenant)
    host.call("hello", name="fine")
    reason = escape(host.error("hello", name=["not", "text"]))
    failed = eventually(Call.objects.filter(tenant=tenant, outcome="invalid").first)
    listed = member.get(f"/me/t/{tenant}/calls/?outcome=any_failure&minutes=15&search=hello").text
    assert (reason in listed, "fine" in listed) == (True, False)
    assert re.search(r'<input [^>]*name="search"[^>]*value="hello"', listed)
    page = f"/me/t/{tenant}/calls/{failed.pk}/"
    assert page in listed
    assert reason in member.get(page).text
    assert person(tenant).get(page).status_code == 404


def test_an_admin_cannot_get_a_key_that_calls_as_a_member(member, tenant, platform):
    make_key(member, tenant)
    key = ApiKey.objects.get()
    assert key.as_principal().user_id == member.user.pk
    with pytest.raises(Forbidden):
        keys.rotate_key(platform, key, parse(Rotation, {}))


def test_a_member_has_a_limited_number_of_keys(app, member, tenant, monkeypatch):
    monkeypatch.setattr(keys, "MAX_OWN_KEYS", 1)
    make_key(member, tenant)
    assert "Remove one first" in member.post(f"/me/t/{tenant}/keys/", {}).text
    assert "Remove one first" in app.answer().text
