"""A form that is sent twice takes effect once, and shows the same result."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.test import Client
from django.utils import timezone

from tests.support.forms import Filled
from toolhub.admin.site import url
from toolhub.guards.secrets import tokens
from toolhub.models import ApiKey, Submission
from toolhub.services.inputs.people import NewInvitation
from toolhub.services.people import invitations, submissions
from toolhub.web.sealing import unseal


def test_a_tenant_sent_to_two_processes_at_once_is_made_once_and_both_show_its_key(admin, server):
    address = url("add_tenant")
    fields = Filled(admin.get(address).text).fields | {"slug": "twice"}
    cookies = {name: each.value for name, each in admin.cookies.items()}
    with ThreadPoolExecutor(3) as threads:
        sent = [
            threads.submit(httpx2.post, server.url + address, data=fields, cookies=cookies, timeout=60) for _ in "abc"
        ]
        pages = [admin.post(address, fields).text, *(each.result().text for each in sent)]
    (token,) = {re.search(tokens.PATTERN, each)[0] for each in pages}
    assert ApiKey.objects.get().digest == tokens.digest(token)
    stored = Submission.objects.get()
    assert token not in stored.response
    assert unseal(stored.response, stored.digest) is None

    Submission.objects.update(updated_at=timezone.now() - timedelta(hours=1))
    submissions.expire_submissions()
    assert Submission.objects.get().response == ""
    assert admin.post(address, fields).status_code == 409
    assert "already exists" in admin.post(address, Filled(admin.get(address).text).fields | {"slug": "twice"}).text


@pytest.mark.once
def test_joining_twice_logs_in_a_browser_that_dropped_the_first_response(platform, make_tenant):
    tenant = make_tenant()
    address = invitations.invite(platform, tenant, NewInvitation()).link
    typed = {"username": "ada", "password": "a long password", "password_again": "a long password"}
    fields = Filled(Client().get(address).text).fields | typed
    assert Client().post(address, fields).status_code == 302
    browser = Client()
    assert f"Welcome to {tenant.name}." in browser.get(browser.post(address, fields)["Location"]).text
    assert tenant.memberships.count() == 1
    assert Client().post(address, fields | {"password": "a guess at the password"}).status_code == 404
    assert Submission.objects.count() == 1
