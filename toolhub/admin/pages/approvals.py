"""Calls that wait for an admin to approve or refuse them."""

import json
from collections.abc import Iterator

from django.http import HttpResponse
from django.shortcuts import redirect

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import Notice, dashboard_check, page, url
from toolhub.models import Job
from toolhub.services.tenants.approvals import Decision, decide, waiting_jobs
from toolhub.web.forms import InputForm
from toolhub.web.parts import block, card, code, columns, facts, link, table, when
from toolhub.web.sites import Nav
from toolhub.wording import counted


@page("approvals/", nav=Nav("Approvals", "how_to_reg", "Activity"))
def approvals(request: AdminRequest) -> HttpResponse:
    shown, pager = request.paged(waiting_jobs(request.actor).defer("arguments", "preview").order_by("created_at"))
    rows = [
        [link(each.tool, url("approval", each)), each.tenant, each.caller, when(each.created_at), when(each.deadline)]
        for each in shown
    ]
    return request.show(
        "Approvals", table(["Tool", "Tenant", "Caller", "Asked", "Expires"], rows, empty="No call is waiting."), pager
    )


@page("approvals/<str:job>/")
def approval(request: AdminRequest, job: Job) -> HttpResponse:
    refusal = InputForm(Decision, request)
    if refusal.submit(lambda decision: decide(request.actor, job, decision, approve=False)):
        return request.succeed("Refused the call.", url("approvals"))
    if job.state != Job.State.WAITING and not request.is_post:
        return redirect(url("job", job))
    about = {"Tool": code(job.tool), "Caller": job.caller, "Asked": when(job.created_at), "Expires": when(job.deadline)}
    return request.show(
        f"Approve {job.tool}?",
        card("Arguments", block(_in_plain_sight(json.dumps(job.arguments, indent=2, ensure_ascii=False)))),
        job.preview and card("What it would change", block(_in_plain_sight(job.preview))),
        columns(card("Call", facts(about)), refusal.card("Refuse", title="Refuse")),
        actions=[request.post_button("Approve", url("approve", job), style="primary", symbol="check")],
    )


@page("approvals/<str:job>/approve/", post_only=True)
def approve(request: AdminRequest, job: Job) -> HttpResponse:
    decide(request.actor, job, Decision(), approve=True)
    return request.succeed("Approved. The call runs now.", url("job", job))


@dashboard_check
def waiting_calls(request: AdminRequest) -> Iterator[Notice]:
    if number := waiting_jobs(request.actor).count():
        yield Notice(f"Waiting for approval: {counted(number, 'call')}.", url("approvals"))


def _in_plain_sight(text: str) -> str:
    """Escape invisible and reordering characters, which could make one call look like another."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)
