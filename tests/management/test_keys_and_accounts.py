import io

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command

from toolhub.models import ApiKey
from toolhub.services.actors import Actor


def run(*arguments):
    call_command(*arguments, stdout=(printed := io.StringIO()))
    return printed.getvalue().rstrip("\n")


def test_keys_are_listed_without_tokens_and_revoked_by_id_beginning_or_token(make_tenant):
    make_tenant(slug="acme")
    tokens = [run("key", "create", "acme", "--name", "a\x1b[2J\nb", "--days", "5") for _ in range(3)]
    run("key", "create", "--admin")
    listed = run("key", "list")
    assert [len(run("key", "list", "acme").splitlines()), len(listed.splitlines())] == [4, 5]
    assert not any(each in listed for each in (*tokens, "\x1b"))
    for name in (str(ApiKey.objects.earliest("pk").pk), tokens[1][:8], tokens[2]):
        run("key", "revoke", name)
    assert run("key", "list").count("revoked") == 3
    with pytest.raises(CommandError, match="no such key"):
        run("key", "revoke", "thk_none")


@pytest.mark.once
def test_an_admin_is_made_and_gets_a_new_password(make_tenant, monkeypatch):
    password = run("admin", "create", "ana")
    assert User.objects.get(is_superuser=True).check_password(password)
    monkeypatch.setattr("sys.stdin", io.StringIO("a long new password\r\n"))
    assert run("admin", "reset-password", "ana", "--password-stdin") == ""
    assert User.objects.get().check_password("a long new password")
    with pytest.raises(CommandError, match="Did you mean 'ana'"):
        run("admin", "reset-password", "anna")
    with pytest.raises(CommandError, match="no tenant"):
        run("admin", "create", "bo", "--tenant", "acme")
    tenant = make_tenant(slug="acme")
    run("admin", "create", "bo", "--tenant", "acme")
    actor = Actor.of_user(User.objects.get(username="bo"))
    assert (actor.platform, actor.tenant_ids) == (False, {tenant.pk})
