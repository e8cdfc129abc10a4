"""Invitations to a tenant."""

from datetime import datetime
from typing import Literal

from toolhub.api.operations import operation
from toolhub.api.shapes import ListPage, Output, Paging, one, page
from toolhub.models import Tenant
from toolhub.services.actors import Actor
from toolhub.services.inputs.people import NewInvitation
from toolhub.services.people import invitations


class InvitationOut(Output):
    id: int
    name: str
    role: Literal["member", "admin"]
    expires_at: datetime


class IssuedInvitationOut(InvitationOut):
    link: str
    """Shown only this once."""


@operation("GET", "tenants/<tenant>/invitations/")
def list_invitations(actor: Actor, tenant: Tenant, query: Paging) -> ListPage[InvitationOut]:
    """List the invitations that can still be used."""
    return page(actor, invitations.usable().filter(tenant=tenant), query, InvitationOut.of)


@operation("POST", "tenants/<tenant>/invitations/", status=201)
def create_invitation(actor: Actor, tenant: Tenant, body: NewInvitation) -> IssuedInvitationOut:
    """Make a link with which one person joins the tenant."""
    issued = invitations.invite(actor, tenant, body)
    return IssuedInvitationOut.of(issued.invitation, link=issued.link)


@operation("DELETE", "tenants/<tenant>/invitations/<int:id>/")
def withdraw_invitation(actor: Actor, tenant: Tenant, id: int) -> None:
    """End an invitation that has not been used."""
    invitations.withdraw(actor, one(actor, tenant.invitations.all(), pk=id))
