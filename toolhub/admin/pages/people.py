"""Accounts, their passwords, and the members of tenants."""

from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.http import HttpResponse

from toolhub.admin.pages.invitations import open_invitations
from toolhub.admin.parts import (
    badge,
    block,
    button,
    card,
    facts,
    join,
    link,
    note,
    row,
    search,
    shown_once,
    table,
    url,
    when,
)
from toolhub.admin.registry import Nav, page
from toolhub.admin.visits import Visit
from toolhub.models import Membership, Tenant
from toolhub.services import accounts as service
from toolhub.services import members
from toolhub.services.inputs.parsing import Input, parse
from toolhub.services.inputs.people import NewAccount, NewMember
from toolhub.web.forms import Form
from toolhub.web.login import password_form


class _Standing(Input):
    platform_admin: bool = False
    """Whether the person manages everything, and not only tenants of which they are an admin."""
    active: bool = True
    """Whether the person can log in."""


@page("toolhub/tenant/<int:tenant>/members/", tab="Members", order=70)
def tenant_members(visit: Visit, tenant: Tenant) -> HttpResponse:
    form = Form.of(NewMember, visit)
    if saved := form.submit(lambda data: members.add_member(visit.actor, tenant, data)):
        if saved.result.password:
            return _show_password(visit, saved.result.membership.user, saved.result.password, visit.request.path)
        return visit.done(f"Added {saved.result.membership}.")
    found, pager = visit.paged(visit.rows(Membership).filter(tenant=tenant).select_related("user").order_by("pk"))
    rows = []
    for each in found:
        other = "member" if each.role == Membership.Role.ADMIN else "admin"
        change = visit.action(f"Make {other}", url("set_role", each), style="small", role=other)
        remove = visit.action("Remove", url("remove_member", each), confirm=f"Remove {each}?", style="danger small")
        role = badge(each.role, "info" if other == "member" else "")
        rows.append([each.user.username, role, when(each.user.last_login), row(change, remove)])
    listed = table(["Person", "Role", "Last login", ">"], rows, empty="No members. Platform admins manage this tenant.")
    by_name = visit.actor.platform and form.card("Add", title="Add a member by name")
    invite = button("Invite", url("invite", tenant), style="primary", symbol="add")
    return visit.show("Members", listed, pager, open_invitations(visit, tenant), by_name, actions=[invite])


@page("toolhub/membership/<int:membership>/change/", post_only=True)
def set_role(visit: Visit, membership: Membership) -> HttpResponse:
    members.set_role(visit.actor, membership, visit.request.POST.get("role", ""))
    return visit.back(f"Changed the role of {membership}.")


@page("toolhub/membership/<int:membership>/delete/", post_only=True)
def remove_member(visit: Visit, membership: Membership) -> HttpResponse:
    members.remove_member(visit.actor, membership)
    return visit.back(f"Removed {membership}.")


@page("auth/user/", nav=Nav("Accounts", "person", "Platform"), platform_only=True)
def accounts(visit: Visit) -> HttpResponse:
    people = visit.rows(User).filter(username__icontains=visit.asked("q")).order_by("username")
    found, pager = visit.paged(people.prefetch_related("memberships__tenant"))
    rows = [
        [
            link(each.username, url("account", each)),
            join([each.is_superuser and badge("platform admin", "info"), _tenants_of(each)]),
            badge("active", "good") if each.is_active else badge("disabled"),
            when(each.last_login),
        ]
        for each in found
    ]
    new = button("New account", url("add_account"), style="primary", symbol="add")
    listed = table(["Account", "Belongs to", "Status", "Last login"], rows)
    return visit.show("Accounts", search(visit.asked("q"), "Find an account"), listed, pager, actions=[new])


@page("auth/user/add/", platform_only=True)
def add_account(visit: Visit) -> HttpResponse:
    form = Form.of(NewAccount, visit, without=["password"])
    if saved := form.submit(lambda data: service.create_account(visit.actor, data)):
        return _show_password(visit, saved.result.user, saved.result.password, url("account", saved.result.user))
    return visit.show("New account", form.card("Make account"))


@page("auth/user/<int:user>/change/", platform_only=True)
def account(visit: Visit, user: User) -> HttpResponse:
    form = Form.of(_Standing, visit, {"platform_admin": user.is_superuser, "active": user.is_active})
    if form.submit(lambda data: service.update_account(visit.actor, user, **parse(_Standing, data).model_dump())):
        return visit.done("Saved the account.")
    question = (
        f"Give {user} a new password? Their sessions, own keys, hosts, invitations and link to single sign-on end."
    )
    reset = visit.action("Reset password", url("reset_password", user), confirm=question)
    about = card("", facts({"Last login": when(user.last_login), "Member of": _tenants_of(user)}))
    return visit.show(user.username, about, form.card("Save"), actions=[reset])


@page("auth/user/<int:user>/password/", platform_only=True, post_only=True)
def reset_password(visit: Visit, user: User) -> HttpResponse:
    password = service.reset_password(visit.actor, user)
    update_session_auth_hash(visit.request, user)
    return _show_password(visit, user, password, url("account", user))


@page("password_change/")
def password_change(visit: Visit) -> HttpResponse:
    form, changed = password_form(visit, visit.user)
    if changed:
        return visit.done("Changed your password. Your other sessions have ended.", url("index"))
    return visit.show("Change password", form.card("Change password"))


def _show_password(visit: Visit, user: User, password: str, back: str) -> HttpResponse:
    warning = note("Copy the password now. It is not shown again.", "warning")
    shown = card("", warning, block(password, copy=True), row(button("Done", back)))
    return visit.show(f"Password of {user}", shown_once(shown, back))


def _tenants_of(user: User) -> str:
    return ", ".join(each.tenant.slug for each in user.memberships.all())
