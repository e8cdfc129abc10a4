"""How people come in: invitations, identities at a provider, and the hosts that they have signed in from."""

import uuid

from django.conf import settings
from django.db import models

from toolhub.models.keys import ApiKey
from toolhub.models.tenants import Membership, Tenant


class Invitation(models.Model):
    """A link that makes one person a member. It is deleted when used."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="invitations")
    name = models.CharField(max_length=100)
    role = models.CharField(max_length=10, choices=Membership.Role)
    digest = models.CharField(max_length=64, unique=True)
    #: None when it was made with a provisioning key.
    inviter = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="+")
    #: That provisioning key. Version 0.1.0 did not note it.
    key = models.ForeignKey(ApiKey, models.CASCADE, null=True, blank=True, related_name="+")
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name


class Identity(models.Model):
    """Who an account is at an OpenID Connect provider. Names and e-mail addresses change hands, so neither counts."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identities")
    issuer = models.TextField()
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_account_for_an_identity")]

    def __str__(self) -> str:
        return f"identity of {self.user}"


class Consent(models.Model):
    """A member's leave for one host to call one tenant.

    Its key, which nobody holds, is the caller. The host's short-lived tokens stand for that key, so
    sessions, jobs, limits and the log outlast a refresh, and revoking the key ends every token.
    """

    key = models.OneToOneField(ApiKey, models.CASCADE, related_name="consent")
    #: Not a foreign key, because serving local folders loads these models without the OAuth application.
    client_id = models.CharField(max_length=255)
    #: Where the person was sent with the code: a host name, or an application's scheme.
    destination = models.TextField()
    #: Of the code and, once that is used, of the code with its verifier.
    code_digest = models.CharField(max_length=64, unique=True)
    #: That of all its refresh tokens.
    token_family = models.UUIDField(default=uuid.uuid4, unique=True)
    #: When tokens were last issued. None until the code is used.
    renewed_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"consent {self.pk}"
