"""The search index of a root."""

from django.http import HttpResponse
from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import page
from toolhub.models import SandboxRoot
from toolhub.services.tenants.indexes import State, index_status, start_build
from toolhub.web.parts import Tone, badge, card, facts, row, when
from toolhub.wording import counted

_TONES: dict[State, Tone] = {"ready": "good", "building": "info", "unavailable": "warning"}


@page("toolhub/sandboxroot/<int:sandboxroot>/index/", tab="Search index", order=80)
def root_index(request: AdminRequest, sandboxroot: SandboxRoot) -> HttpResponse:
    if request.is_post:
        start_build(request.actor, sandboxroot)
        return request.succeed("Asked for a build. It is listed under Jobs.")
    status = index_status(request.actor, sandboxroot)
    shown: dict[str, object] = {"State": badge(status.state, _TONES.get(status.state, ""))}
    if status.files_to_do:
        bar = format_html(
            '<progress aria-label="Progress" value="{}" max="{}"></progress>', status.files_done, status.files_to_do
        )
        shown["Progress"] = row(bar, f"{status.files_done:,} of {counted(status.files_to_do, 'file')}")
    if status.built_at:
        shown |= {
            "Covers": f"{counted(status.files or 0, 'file')}, {filesizeformat(status.text_bytes or 0)} of text",
            "Size": filesizeformat(status.index_bytes or 0),
            "Built": when(status.built_at),
        }
    build = status.state not in ("building", "unavailable") and row(request.post_button("Build", "", style="primary"))
    response = request.show("Search index", card("Search index", facts(shown), build, about=status.explanation))
    if status.state == "building":
        response["Refresh"] = "2"
    return response
