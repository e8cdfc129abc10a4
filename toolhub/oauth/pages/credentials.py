"""A member's own credentials, and where every sign-in to a source's server comes back."""

from django.http import HttpResponse

from toolhub.models import Tenant
from toolhub.oauth.site import Visit, page, url
from toolhub.services import sign_ins
from toolhub.services.credentials import Slot, sources_needing
from toolhub.web.credentials import cards
from toolhub.web.parts import address, note, quiet


@page("t/<tenant>/credentials/", tab="Credentials", order=40)
def credentials(visit: Visit, tenant: Tenant) -> HttpResponse:
    membership = tenant.memberships.get(user=visit.user)
    found, pager = visit.paged(sources_needing(visit.actor, tenant, "member"))
    shown = cards(visit, [Slot(each, tenant, membership) for each in found], tenant, "member")
    if isinstance(shown, HttpResponse):
        return shown
    about = quiet("These sources act as you. Only calls from your own hosts and keys use what you give here.")
    return visit.show(
        "Credentials", about if shown else note("No source here needs a credential of yours."), *shown, pager
    )


@page("credentials/callback/")
def signed_in(visit: Visit) -> HttpResponse:
    slot = sign_ins.finish(visit.actor, visit.request.session, visit.request.GET.dict())
    if slot.tenant is None:
        back = address("admin:source_credentials", slot.source)
    else:
        back = (
            url("credentials", slot.tenant.slug)
            if slot.membership
            else address("admin:tenant_credentials", slot.tenant)
        )
    return visit.done(f"Signed in to {slot.source}.", back)
