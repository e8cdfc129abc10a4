"""Pasting a host's configuration file, to make sources of its servers."""

import json

from django.contrib import messages
from django.http import HttpResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from toolhub.admin.parts import Tone, badge, block, card, note, row, url
from toolhub.admin.registry import Nav, page
from toolhub.admin.visits import Visit
from toolhub.models import Tenant
from toolhub.services.host_files.importing import Outcome
from toolhub.services.host_files.pasting import Paste, import_paste
from toolhub.services.inputs.parsing import parse
from toolhub.spelling import counted
from toolhub.web.forms import Form, posting

_STATES: dict[str, tuple[str, Tone]] = {
    "ready": ("Would be imported", "info"),
    "imported": ("Imported", "good"),
    "exists": ("Left as it is: a source has this name", "warning"),
    "failed": ("Not imported", "danger"),
}


@page("toolhub/import/", nav=Nav("Import", "content_paste", "Configure"), order=21)
def import_sources(visit: Visit) -> HttpResponse:
    return _paste(visit, None) if visit.actor.platform else visit.choose_tenant("Import", "import_tenant_sources")


@page("toolhub/tenant/<int:tenant>/sources/import/")
def import_tenant_sources(visit: Visit, tenant: Tenant) -> HttpResponse:
    return _paste(visit, tenant)


def _paste(visit: Visit, tenant: Tenant | None) -> HttpResponse:
    form = Form.of(Paste, visit, without=["dry_run"])
    # Preview comes first, so Enter in a field starts no program.
    dry_run = {"dry_run": "import" not in visit.request.POST}
    done = form.submit(lambda data: import_paste(visit.actor, parse(Paste, data | dry_run), tenant))
    outcomes = done.result if done else []
    imported = [each for each in outcomes if each.status == "imported"]
    if imported and len(imported) == len(outcomes):
        for each in imported:
            if each.notes:
                messages.info(visit.request, f"{each.name}: {' '.join(each.notes)}")
        message = f"Imported {counted(len(imported), 'source')}. Grant their tools to a tenant next."
        return visit.done(message, url("tenant_sources", tenant) if tenant else url("sources"))
    about = (
        "Each server becomes a source. Importing runs its command on this machine, so preview what you did not write."
    )
    run = format_html('<button class="th-button" name="import" value="1">{}</button>', "Import")
    parts = [card("MCP servers from a host", form.fields(), about=about), *map(_shown, outcomes)]
    return visit.show("Import", posting(visit, *parts, submit="Preview", more=[run], in_place=True))


def _shown(outcome: Outcome) -> SafeString:
    return card(
        outcome.name,
        row(badge(*_STATES[outcome.status])),
        outcome.error and note(outcome.error, "danger"),
        *map(note, outcome.notes),
        outcome.entry and block(json.dumps(outcome.entry, indent=2, ensure_ascii=False)),
    )
