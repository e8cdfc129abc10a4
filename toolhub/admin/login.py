"""The login form, which gives up on whoever keeps guessing."""

from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from unfold.forms import AuthenticationForm

from toolhub.services import logins


class ThrottledLoginForm(AuthenticationForm):
    error_messages = {"invalid_login": "The name or the password is wrong. Both are case-sensitive."}

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request is not None
        who = (self.cleaned_data["username"], self.request.META.get("REMOTE_ADDR", ""))
        if not logins.may_try(*who):
            raise ValidationError(logins.TOO_MANY, code="throttled")
        cleaned = super().clean()
        logins.succeeded(*who)
        return cleaned

    def confirm_login_allowed(self, user: AbstractBaseUser) -> None:
        """Any active account may log in, and Django's backend has refused the others."""
