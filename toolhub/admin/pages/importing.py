"""Pasting a host's configuration file, to make sources of its servers."""

import json

from django.contrib import messages
from django.http import HttpResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import page, url
from toolhub.models import Tenant
from toolhub.services.inputs.parsing import parse
from toolhub.services.sources.host_files.importing import Outcome
from toolhub.services.sources.host_files.pasting import Paste, import_paste
from toolhub.web.forms import InputForm, post_form
from toolhub.web.parts import Tone, badge, block, card, note, row
from toolhub.web.sites import Nav
from toolhub.wording import counted

_STATES: dict[str, tuple[str, Tone]] = {
    "ready": ("Would be imported", "info"),
    "imported": ("Imported", "good"),
    "exists": ("Left as it is: a source has this name", "warning"),
    "failed": ("Not imported", "danger"),
}


@page("toolhub/import/", nav=Nav("Import", "content_paste", "Configure"), order=21)
def import_sources(request: AdminRequest) -> HttpResponse:
    return _paste(request, None) if request.actor.platform else request.choose_tenant("Import", "import_tenant_sources")


@page("toolhub/tenant/<int:tenant>/sources/import/")
def import_tenant_sources(request: AdminRequest, tenant: Tenant) -> HttpResponse:
    return _paste(request, tenant)


def _paste(request: AdminRequest, tenant: Tenant | None) -> HttpResponse:
    form = InputForm(Paste, request, without=["dry_run"])
    # Preview is the form's first button, so pressing Enter in a field starts no program.
    dry_run = {"dry_run": "import" not in request.http.POST}
    done = form.submit_data(lambda data: import_paste(request.actor, parse(Paste, data | dry_run), tenant))
    outcomes = done.result if done else []
    imported = [each for each in outcomes if each.status == "imported"]
    if imported and len(imported) == len(outcomes):
        for each in imported:
            if each.notes:
                messages.info(request.http, f"{each.name}: {' '.join(each.notes)}")
        message = f"Imported {counted(len(imported), 'source')}. Grant their tools to a tenant next."
        return request.succeed(message, url("tenant_sources", tenant) if tenant else url("sources"))
    about = (
        "Each server becomes a source. Importing runs its command on this machine, so preview what you did not write."
    )
    run = format_html('<button class="th-button" name="import" value="1">{}</button>', "Import")
    parts = [card("MCP servers from a host", form.fields(), about=about), *map(_shown, outcomes)]
    return request.show("Import", post_form(request, *parts, submit="Preview", more=[run], in_place=True))


def _shown(outcome: Outcome) -> SafeString:
    return card(
        outcome.name,
        row(badge(*_STATES[outcome.status])),
        outcome.error and note(outcome.error, "danger"),
        *map(note, outcome.notes),
        outcome.entry and block(json.dumps(outcome.entry, indent=2, ensure_ascii=False)),
    )
