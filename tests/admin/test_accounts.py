import re

import httpx2
import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.support.forms import confirming
from toolhub.models import LoginAttempt
from toolhub.services.inputs.people import NewAccount
from toolhub.services.people import accounts

PASSWORD = "correct horse battery"


@pytest.fixture
def ada(platform, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    return accounts.create_account(platform, NewAccount(username="ada", password=PASSWORD, platform_admin=True)).user


def attempt(password, address="127.0.0.1", username="ada", **headers):
    form = {"username": username, "password": password}
    return Client().post("/admin/login/", form, REMOTE_ADDR=address, headers=headers).status_code


def test_failed_logins_are_throttled_in_every_process(ada, server):
    assert [attempt("wrong", x_forwarded_for=f"192.0.2.{n}") for n in range(6)] == [200] * 5 + [429]
    with httpx2.Client(base_url=server.url, timeout=60) as browser:
        browser.get("/admin/login/")
        form = {"username": "ada", "password": PASSWORD, "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        assert browser.post("/admin/login/", data=form).status_code == 429
    assert attempt(PASSWORD, "192.0.2.1") == 302
    assert "ada" not in LoginAttempt.objects.values_list("account", flat=True)


@pytest.mark.once
def test_one_network_cannot_try_many_accounts(ada):
    assert {attempt("wrong", f"2001:db8::{n}", f"user{n}") for n in range(30)} == {200}
    assert attempt(PASSWORD, "2001:db8::99") == 429


def test_a_reset_password_ends_the_wait(ada, admin):
    for _ in range(5):
        attempt("wrong")
    password = re.search(r"<pre>(\w+)</pre>", admin.post(f"/admin/auth/user/{ada.pk}/password/").text)[1]
    assert attempt(password) == 302


def test_changing_a_password_needs_the_present_one(ada, client):
    client.force_login(ada)
    form = {"present_password": "wrong", "password": "a much better phrase", "password_again": "a much better phrase"}
    page = client.post("/admin/password_change/", form).text
    assert "not your present password" in page
    assert "much better" not in page
    client.post("/admin/password_change/", form | {"present_password": PASSWORD})
    assert client.get("/admin/").status_code == 200
    assert attempt("a much better phrase") == 302


def test_a_new_member_logs_in_with_the_password_that_was_shown(ada, admin, make_tenant):
    tenant = make_tenant()
    page = admin.post(f"/admin/toolhub/tenant/{tenant.pk}/members/", {"username": "grace", "role": "admin"}).text
    assert attempt(re.search(r"<pre>(\w+)</pre>", page)[1], username="grace") == 302
    account = f"/admin/auth/user/{User.objects.get(username='grace').pk}/change/"
    admin.post(account, confirming(admin.post(account, {}).text))
    assert not User.objects.get(username="grace").is_active
