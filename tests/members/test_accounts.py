"""Who gets an account, and whose sessions end."""

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from toolhub.admin.site import url
from toolhub.services.errors import Forbidden
from toolhub.services.people import accounts, identities

ADA = {"iss": "https://id.example", "sub": "1", "email": "Ada@example.com", "email_verified": True}


@pytest.mark.once
def test_sessions_stay_ended_when_an_account_is_enabled_again(platform, person):
    ended, other = person(), person(is_superuser=True)
    for active in (False, True):
        accounts.update_account(platform, ended.user, active=active)
    assert [each.get("/me/").status_code for each in (ended, other)] == [302, 200]


@pytest.mark.once
def test_someone_added_by_address_is_a_plain_member_and_signs_on_to_that_account(person, tenant):
    person(is_superuser=True).post(url("tenant_members", tenant), {"username": "ada@example.com"})
    user = identities.account_of(ADA)
    assert (user.memberships.get().role, user.has_usable_password()) == ("member", False)
    assert identities.account_of(ADA | {"sub": "2"}) != user


def test_signing_on_claims_no_account_that_may_be_someone_elses(platform):
    cases = [
        ({}, {"email_verified": False}),
        ({}, {"email_verified": "false"}),
        ({}, {"email": None, "preferred_username": "ada@example.com"}),
        ({}, {"email": "ada"}),
        ({"username": "ada"}, {"email": "ada"}),
        ({"username": "a_a@example.com"}, {"email": "a!a@example.com"}),
        ({"username": "ida@example.com"}, {"email": "\N{LATIN SMALL LETTER DOTLESS I}da@example.com"}),
        ({"last_login": timezone.now()}, {}),
        ({"is_superuser": True}, {}),
    ]
    for account, claims in cases:
        waiting = User.objects.create(**{"username": "ada@example.com"} | account)
        assert identities.account_of(ADA | claims) != waiting, (account, claims)
        User.objects.all().delete()
    User.objects.create(username="ada@example.com", is_active=False)
    with pytest.raises(Forbidden, match="disabled"):
        identities.account_of(ADA)
