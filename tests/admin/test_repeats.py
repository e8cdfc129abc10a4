"""A form that is sent twice takes effect once, and shows the same result."""

import contextlib
import http.client
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.test import Client
from django.utils import timezone

from tests.support.forms import Filled
from tests.support.processes import eventually
from toolhub.admin.site import url
from toolhub.guards.secrets import tokens
from toolhub.models import ApiKey, Call, Submission
from toolhub.services.inputs.people import NewInvitation
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.people import invitations, submissions
from toolhub.services.tenants import keys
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
def test_a_repeated_rotation_shows_the_same_key_and_a_stale_one_is_refused(admin, platform, make_tenant):
    key = keys.create_key(platform, make_tenant(), NewKey()).key
    address = url("key", key)
    first, stale = (Filled(admin.get(address).text).fields for _ in range(2))
    (token,) = {re.search(tokens.PATTERN, admin.post(address, first).text)[0] for _ in range(2)}
    assert "already rotated" in admin.post(address, stale).text
    successor = ApiKey.objects.exclude(pk=key.pk).get()
    assert (successor.digest, successor.expires_at) == (tokens.digest(token), None)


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


@pytest.mark.once
def test_a_run_whose_browser_hung_up_goes_on_and_its_repeat_shows_the_result(admin, server, make_source, make_tenant):
    schema = {"type": "object", "properties": {"seconds": {"type": "number"}}}
    make_source(tools={"slowly": {"does": "wait", "input_schema": schema}})
    address = url("try_tool", make_tenant(tools=["probe/*"]), tool="slowly")
    fields = Filled(admin.get(address).text).fields | {"arguments.seconds": "1"}
    cookies = {name: each.value for name, each in admin.cookies.items()}
    with httpx2.Client(base_url=server.url, cookies=cookies, timeout=60) as browser:
        request = browser.build_request("POST", address, data=fields)
        with contextlib.closing(http.client.HTTPConnection(request.url.host, request.url.port)) as first:
            first.request("POST", address, request.read(), dict(request.headers))
            eventually(Call.objects.exists)
        assert "waited in" in browser.send(request).text
    assert Call.objects.count() == 1
