"""Logging in and out, joining by an invitation, and a person's own account."""

from typing import Annotated

from django.conf import settings
from django.contrib import auth
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.safestring import SafeString
from pydantic import Field

from toolhub.contracts import Mark
from toolhub.members.requests import MemberRequest
from toolhub.members.site import page, url
from toolhub.models import Membership
from toolhub.services.inputs.parsing import Input
from toolhub.services.inputs.people import Username
from toolhub.services.people import invitations
from toolhub.web.forms import InputForm
from toolhub.web.login import ThrottledLoginForm, check_repeated, password_form
from toolhub.web.parts import button, card, join, link, note, quiet, row


class _SignUp(Input):
    username: Username
    """What you will log in with. Not an e-mail address."""
    password: Annotated[str, Mark.SECRET, Field(min_length=1, max_length=500)]
    """At least 12 characters."""
    password_again: Annotated[str, Mark.SECRET]


@page("login/", public=True, repeatable=True)
def login(request: MemberRequest) -> HttpResponse:
    form = ThrottledLoginForm(request.http, request.http.POST if request.is_post else None)
    if form.is_valid():
        auth.login(request.http, form.get_user())
        return redirect(request.next_page())
    box = card("", _single_sign_on(request.next_page()), request.fragment("toolhub/member/login.html", form=form))
    return request.show("Log in", box, narrow=True, status=429 if form.has_error("__all__", "throttled") else 200)


@page("logout/", public=True, post_only=True, repeatable=True)
def logout(request: MemberRequest) -> HttpResponse:
    auth.logout(request.http)
    return redirect(url("login", next=request.param("next")))


@page("join/", public=True)
def join_tenant(request: MemberRequest) -> HttpResponse:
    code, here = request.param("code"), request.http.get_full_path()
    invitation = invitations.find_invitation(code)
    tenant = invitation.tenant
    title, welcome = f"Join {tenant.name}", (f"Welcome to {tenant.name}.", url("connect", tenant.slug))
    role = "an admin" if invitation.role == Membership.Role.ADMIN else "a member"
    about = quiet(f"You are invited as {role}. Members use the team's tools from AI apps, such as Claude.")
    if request.logged_in:
        if request.is_post:
            invitations.accept(code, request.user)
            return request.succeed(*welcome)
        return request.show(
            title, card("", about, request.post_button(f"Join as {request.user}", here, style="primary")), narrow=True
        )

    def make_account(new: _SignUp) -> Membership:
        check_repeated(new.password, new.password_again)
        return invitations.accept_with_new_account(code, new.username, new.password)

    form = InputForm(_SignUp, request)
    if saved := form.submit(make_account):
        auth.login(request.http, saved.result.user)
        return request.succeed(*welcome)
    other_way = quiet(join(["Have an account?", link("Log in", url("login", next=here))]))
    return request.show(title, about, _single_sign_on(here), form.card("Make account and join"), other_way, narrow=True)


@page("account/")
def account(request: MemberRequest) -> HttpResponse:
    form, changed = password_form(request, request.user)
    if changed:
        return request.succeed(
            "Changed your password. Your other sessions have ended. Your keys and AI apps still work."
        )
    password = request.user.has_usable_password() and form.card("Change password", title="Password")
    return request.show(request.user.username, _identity(request), password, narrow=True)


def _identity(request: MemberRequest) -> SafeString | None:
    if not settings.TOOLHUB_OIDC_ISSUER:
        return None
    issuer = settings.TOOLHUB_OIDC_ISSUER.rstrip("/")
    if request.user.identities.filter(issuer__in=[issuer, f"{issuer}/"]).exists():
        return card("Single sign-on", note("You can log in to this account by single sign-on.", "good"))
    about = "Log in to this account with your organisation's sign-in."
    return card("Single sign-on", request.post_button("Link this account", url("sso")), about=about)


def _single_sign_on(then: str) -> SafeString | None:
    if not settings.TOOLHUB_OIDC_ISSUER:
        return None
    return row(button("Use single sign-on", url("sso", next=then), style="wide", symbol="badge"))
