"""Invitations to a tenant."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from toolhub.admin.parts import badge, block, button, card, note, row, shown_once, table, url, when
from toolhub.admin.registry import page
from toolhub.admin.visits import Visit
from toolhub.models import Invitation, Tenant
from toolhub.services import invitations
from toolhub.services.inputs.people import NewInvitation
from toolhub.web.forms import Form


@page("toolhub/tenant/<int:tenant>/members/invite/")
def invite(visit: Visit, tenant: Tenant) -> HttpResponse:
    form = Form.of(NewInvitation, visit)
    if saved := form.submit(lambda data: invitations.invite(visit.actor, tenant, data)):
        back = url("tenant_members", tenant)
        warning = note("Copy the link now, and send it to that person alone. It is not shown again.", "warning")
        shown = card("", warning, block(saved.result.link, copy=True), row(button("Done", back)))
        return visit.show("Invitation", shown_once(shown, back))
    return visit.show("Invite a member", form.card("Make link"))


@page("toolhub/invitation/<int:invitation>/delete/", post_only=True)
def withdraw_invitation(visit: Visit, invitation: Invitation) -> HttpResponse:
    invitations.withdraw(visit.actor, invitation)
    return visit.back(f"Withdrew the invitation {invitation}.")


def open_invitations(visit: Visit, tenant: Tenant) -> SafeString:
    waiting = visit.actor.restrict(invitations.usable()).filter(tenant=tenant)
    found, pager = visit.paged(waiting, parameter="invitations")
    rows = [
        [
            each.name,
            badge(each.role),
            when(each.expires_at),
            visit.action("Withdraw", url("withdraw_invitation", each), style="danger small"),
        ]
        for each in found
    ]
    return table(["For", "Role", "Expires", ">"], rows, title="Open invitations") + pager if rows else SafeString()
