from datetime import timedelta

import pytest
from django.utils import timezone

from toolhub.models import Call, Change, Tenant
from toolhub.services.errors import Conflict
from toolhub.services.tenants import tenants


def test_a_tenant_deleted_over_30_days_ago_goes_with_its_managed_files_but_not_its_log(platform, make_tenant, tmp_path):
    (tmp_path / "kept.txt").touch()
    old, recent = (make_tenant(roots={"own": {}, "host": {"path": str(tmp_path)}}) for _ in range(2))
    folders = [tenant.roots.get(name="own").folder for tenant in (old, recent)]
    (folders[0] / "link").symlink_to(tmp_path)
    Call.objects.create(at=timezone.now(), tenant=old, outcome="ok")
    for tenant, days in ((old, 31), (recent, 29)):
        Tenant.objects.filter(pk=tenant.pk).update(deleted_at=timezone.now() - timedelta(days=days))
    with pytest.raises(Conflict, match="more than 30 days"):
        tenants.restore_tenant(platform, old)
    tenants.purge_deleted_tenants()
    assert list(Tenant.objects.all()) == [recent]
    assert [path.exists() for path in (*folders, tmp_path / "kept.txt")] == [False, True, True]
    assert Call.objects.filter(tenant=old.pk).exists()
    assert Change.objects.filter(tenant=old.pk, action="purged").exists()
