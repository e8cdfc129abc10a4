"""Ties django-oauth-toolkit's codes and tokens to consents. Nothing is issued without one that stands."""

from typing import Any

from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from oauth2_provider.models import Application, RefreshToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.common import Request

from toolhub.guards import tokens
from toolhub.models import Consent
from toolhub.services.consents import end_consent

READ, WRITE = SCOPES = ["tools:read", "tools:write"]


def new_access_token(request: Request) -> str:
    return tokens.new_token(tokens.ACCESS_PREFIX)


def new_refresh_token(request: Request) -> str:
    return tokens.new_token(tokens.REFRESH_PREFIX)


def scopes_of(*, read_only: bool) -> list[str]:
    return [READ] if read_only else SCOPES


def consent_of(secret: str) -> Consent | None:
    """The standing consent under which a code or a token was issued."""
    digest = tokens.digest(secret)
    by_kind = {tokens.REFRESH_PREFIX: "token_checksum", tokens.ACCESS_PREFIX: "access_token__token_checksum"}
    if column := by_kind.get(secret[:4]):
        issued = Q(token_family__in=RefreshToken.objects.filter(**{column: digest}).values("token_family"))
    else:
        issued = Q(code_digest=digest)
    return Consent.objects.select_related("key").filter(issued, key__revoked_at=None).first()


class Validator(OAuth2Validator):
    def validate_scopes(self, *details: Any, **more: Any) -> bool:
        """Hosts ask for all sorts, such as `openid`. The person decides, and the token says what was given."""
        return True

    def is_within_original_scope(self, *details: Any, **more: Any) -> bool:
        return True

    def validate_code(self, client_id: str, code: str, client: Application, request: Request) -> bool:
        consent = consent_of(code)
        if consent is None or consent.client_id != client.client_id:
            return False
        if consent.renewed_at:
            end_consent(consent, "Its code was used twice, so someone else may hold it.")
            return False
        return bool(super().validate_code(client_id, code, client, request))  # type: ignore[no-untyped-call]

    def validate_refresh_token(self, refresh_token: str, client: Application, request: Request) -> bool:
        consent = consent_of(refresh_token)
        if consent is None or consent.client_id != client.client_id:
            return False
        if RefreshToken.objects.filter(token_checksum=tokens.digest(refresh_token), revoked__isnull=False).exists():
            end_consent(consent, "A refresh token was used twice, so someone else may hold it.")
            return False
        return bool(super().validate_refresh_token(refresh_token, client, request))  # type: ignore[no-untyped-call]

    def save_bearer_token(self, token: dict[str, Any], request: Request) -> None:
        consent = consent_of(request.code if request.grant_type == "authorization_code" else request.refresh_token)
        assert consent is not None, "it was checked in this transaction"
        token["scope"] = " ".join(scopes_of(read_only=consent.key.read_only))
        super().save_bearer_token(token, request)  # type: ignore[no-untyped-call]
        issued = RefreshToken.objects.filter(token_checksum=tokens.digest(token["refresh_token"]))
        issued.update(token_family=consent.token_family)
        Consent.objects.filter(pk=consent.pk).update(renewed_at=timezone.now())

    def revoke_token(self, token: str, token_type_hint: str | None, request: Request) -> None:
        consent = consent_of(token)
        if consent and consent.client_id == request.client.client_id:
            end_consent(consent, "The host signed out.")

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        """A secret is as random as a key. A password's slow hash would let strangers keep the server busy."""
        return constant_time_compare(provided_secret and tokens.digest(provided_secret), stored_secret)
