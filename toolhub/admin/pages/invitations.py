"""Invitations to a tenant."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import page, url
from toolhub.models import Invitation, Tenant
from toolhub.services.inputs.people import NewInvitation
from toolhub.services.people import invitations
from toolhub.web.forms import InputForm
from toolhub.web.parts import badge, block, button, card, note, row, table, when


@page("toolhub/tenant/<int:tenant>/members/invite/")
def invite(request: AdminRequest, tenant: Tenant) -> HttpResponse:
    form = InputForm(NewInvitation, request)
    if saved := form.submit(lambda new: invitations.invite(request.actor, tenant, new)):
        back = url("tenant_members", tenant)
        warning = note(
            "Copy the link now, and send it to that person alone. Once you leave this page, it is gone.", "warning"
        )
        shown = card("", warning, block(saved.result.link, copy=True), row(button("Done", back)))
        return request.show("Invitation", shown)
    return request.show("Invite a member", form.card("Make link"))


@page("toolhub/invitation/<int:invitation>/delete/", post_only=True)
def withdraw_invitation(request: AdminRequest, invitation: Invitation) -> HttpResponse:
    invitations.withdraw(request.actor, invitation)
    return request.go_back(f"Withdrew the invitation {invitation}.")


def open_invitations(request: AdminRequest, tenant: Tenant) -> SafeString:
    waiting = request.actor.restrict(invitations.usable()).filter(tenant=tenant)
    found, pager = request.paged(waiting, parameter="invitations")
    rows = [
        [
            each.name,
            badge(each.role),
            when(each.expires_at),
            request.post_button("Withdraw", url("withdraw_invitation", each), style="danger small"),
        ]
        for each in found
    ]
    return table(["For", "Role", "Expires", ">"], rows, title="Open invitations") + pager if rows else SafeString()
