"""What the admin says of keys is true."""

import importlib

import pytest
from django.apps import apps
from django.contrib.auth.models import User

from toolhub.admin.site import url
from toolhub.models import ApiKey
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import keys, tenants


def test_a_key_is_rotated_once_even_if_that_was_before_an_upgrade(admin, platform, make_tenant):
    key = keys.create_key(platform, make_tenant(), NewKey(name="a (b)"), provisioning=True).key
    admin.post(url("key", key))
    ApiKey.objects.update(rotated_at=None, made_by=None)
    importlib.import_module("toolhub.migrations.0010_key_maker_and_rotation").fill_in_from_history(apps, None)
    assert "already rotated" in admin.post(url("key", key)).text
    assert "Makes a new key" not in admin.get(url("key", key)).text
    successor = ApiKey.objects.exclude(pk=key.pk).get()
    assert (successor.expires_at, successor.rotated_at, successor.made_by) == (None, None, User.objects.get())


@pytest.mark.once
def test_keys_are_not_called_active_while_their_tenant_is_deleted_or_suspended(admin, platform, make_tenant):
    tenant = make_tenant(suspended=True)
    keys.create_key(platform, tenant, NewKey())
    tenants.delete_tenant(platform, tenant)
    assert ">tenant deleted<" in admin.get(url("keys")).text
    assert "Restore it first" in admin.post(url("add_key", tenant)).text
    assert "still suspended" in admin.post(url("restore_tenant", tenant), follow=True).text
    assert ">tenant suspended<" in admin.get(url("keys")).text
