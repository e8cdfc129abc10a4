"""Calls that wait for an admin to approve or refuse them."""

import json
from collections.abc import Iterator

from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import Notice, dashboard_check, page, url
from toolhub.models import Job
from toolhub.services.inputs.parsing import parse
from toolhub.services.tenants.approvals import Decision, decide, waiting_jobs
from toolhub.web.forms import InputForm
from toolhub.web.parts import block, card, code, facts, link, table, when
from toolhub.web.sites import Nav
from toolhub.wording import counted

_AS_SHOWN = "If this no longer holds when the call is about to run, it changes nothing."
_LINE_MARKUP = {
    "+": '<ins class="good">{}</ins>',
    "-": '<del class="danger">{}</del>',
    "@": '<span class="th-quiet">{}</span>',
}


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
    arguments = block(_in_plain_sight(json.dumps(job.arguments, indent=2, ensure_ascii=False)))
    decision = request.fragment("toolhub/decision.html", fields=refusal.fields(), approve=url("approve", job))
    return request.show(
        f"Approve {job.tool}?",
        card("", facts(about)),
        job.preview and card("What it would change", _diff(job.preview), about=_AS_SHOWN),
        card("Arguments", arguments),
        card("Decision", decision),
    )


@page("approvals/<str:job>/approve/", post_only=True)
def approve(request: AdminRequest, job: Job) -> HttpResponse:
    decide(request.actor, job, parse(Decision, InputForm(Decision, request).data), approve=True)
    return request.succeed("Approved the call.", url("job", job))


@dashboard_check
def waiting_calls(request: AdminRequest) -> Iterator[Notice]:
    if number := waiting_jobs(request.actor).count():
        yield Notice(f"Waiting for approval: {counted(number, 'call')}.", url("approvals"))


def _diff(preview: str) -> SafeString:
    """Show a preview, with added lines in green and removed ones in red from its first hunk on."""
    lines, in_diff = [], False
    for line in _in_plain_sight(preview).split("\n"):
        in_diff = in_diff or line.startswith("@@")
        lines.append(format_html(_LINE_MARKUP.get(line[:1] if in_diff else "", "<span>{}</span>"), line))
    return format_html('<div class="th-block th-diff"><pre>{}</pre></div>', SafeString("".join(lines)))


def _in_plain_sight(text: str) -> str:
    """Escape invisible and reordering characters, which could make one call look like another."""
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)
