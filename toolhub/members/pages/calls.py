"""A member's own calls, and why one failed."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.text import Truncator

from toolhub.members.requests import MemberRequest
from toolhub.members.site import page, url
from toolhub.models import Call, Tenant
from toolhub.services.reports.call_log import CallFilter, find_own_calls
from toolhub.web import call_log
from toolhub.web.forms import InputForm
from toolhub.web.parts import button, code, table


@page("t/<tenant>/calls/", tab="Calls", order=90)
def calls(request: MemberRequest, tenant: Tenant) -> HttpResponse:
    form = InputForm(CallFilter, request, without=["tenant", "source", "key"], query=True)
    matching = form.submit(lambda wanted: find_own_calls(request.actor, tenant, wanted))
    if not matching:
        return request.show("Calls", call_log.filters(request, form))
    found, pager = request.paged_by_id(matching.result.prefetch_related("key"))
    rows = [
        [
            call_log.time_link(each, to := url("own_call", tenant.slug, each)),
            code(each.tool),
            call_log.outcome_and_reason(each, to),
            code(Truncator(each.arguments).chars(24)),
            Truncator(_made_from(each)).chars(20),
        ]
        for each in found
    ]
    empty = "None of your calls match." if request.http.GET else "You have made no calls here."
    listed = table(["Time (UTC)", "Tool", "Outcome", "Arguments", "From"], rows, empty=empty)
    return request.show("Calls", call_log.filters(request, form), listed, pager)


@page("t/<tenant>/calls/<int:call_id>/")
def own_call(request: MemberRequest, tenant: Tenant, call_id: int) -> HttpResponse:
    call = get_object_or_404(find_own_calls(request.actor, tenant, CallFilter()), pk=call_id)
    parts = call_log.details(call, {"From": _made_from(call), "Call number": call.pk})
    return request.show(f"Call {call.pk}", *parts, actions=[button("All your calls", url("calls", tenant.slug))])


def _made_from(call: Call) -> str:
    return call.key.name if call.key else ""
