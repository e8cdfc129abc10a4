"""The folders that a tenant's file tools may use."""

from pathlib import Path

from django.conf import settings
from django.db import models

from toolhub.contracts import Root
from toolhub.models.fields import JsonText
from toolhub.models.tenants import Tenant

#: Managed roots share the disk of the database, so none is without a quota.
MANAGED_QUOTA_BYTES = 1_000_000_000


class SandboxRoot(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="roots")
    name = models.CharField(max_length=50)
    #: The folder, with links resolved. It is empty for a managed root, which Toolhub keeps in its home folder.
    path = models.TextField(blank=True)
    writable = models.BooleanField(default=False)
    deny = JsonText(default=list, blank=True)
    extensions = JsonText(default=list, blank=True)
    max_file_bytes = models.PositiveBigIntegerField(null=True, blank=True)
    quota_bytes = models.PositiveBigIntegerField(null=True, blank=True)
    allow_overlap = models.BooleanField(default=False)
    from_manifest = models.BooleanField(default=False)

    class Meta:
        verbose_name = "root"
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_root_of_a_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def folder(self) -> Path:
        return Path(self.path or settings.TOOLHUB_HOME / "roots" / str(self.tenant_id) / str(self.pk))

    def as_root(self) -> Root:
        return Root(
            id=self.pk,
            name=self.name,
            path=self.folder,
            writable=self.writable,
            managed=not self.path,
            deny=tuple(self.deny),
            extensions=tuple(self.extensions),
            max_file_bytes=self.max_file_bytes,
            quota_bytes=self.quota_bytes or (None if self.path else MANAGED_QUOTA_BYTES),
        )
