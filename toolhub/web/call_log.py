"""The parts of the call log's pages that the admin and the members' site share."""

from collections.abc import Mapping, Sequence

from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.text import Truncator

from toolhub.models import Call
from toolhub.runtime.log.usage import REFUSALS, UNFINISHED
from toolhub.web.forms import Form
from toolhub.web.forms.markup import labelled
from toolhub.web.parts import block, card, choices, code, facts, join, link, milliseconds, note, outcome, quiet, row
from toolhub.web.requests import PageRequest

ARGUMENTS_NOTE = "Cut short, and with likely secrets masked."
#: A list shows this much of a reason, and the call's page shows the rest.
_LISTED_REASON = 400
_OUTCOMES = {"": "All calls", "any_failure": "Failures"}
_TIMES = {"": "Any time", "15": "Last 15 minutes", "1440": "Last 24 hours"}


def filters(request: PageRequest, form: Form) -> SafeString:
    """Show the search box and the usual choices. The other fields stay folded until one is in use."""
    first, *rest = form.root.children
    in_use = any(each.errors or request.param(each.name) not in ("", *_shortcuts(each.name)) for each in rest)
    return request.fragment(
        "toolhub/call_filters.html",
        problems=join(note(each, "danger") for each in form.root.errors),
        search=labelled(first),
        shortcuts=row(_choices(request, "outcome", _OUTCOMES), _choices(request, "minutes", _TIMES)),
        more=join(map(labelled, rest)),
        in_use=in_use,
    )


def time_link(call: Call, to: str) -> SafeString:
    return link(format_html("<time>{}</time>", f"{call.at:%b %d, %H:%M:%S}"), to)


def outcome_and_reason(call: Call, to: str) -> SafeString:
    reason = Truncator(call.message[: _LISTED_REASON + 1]).chars(_LISTED_REASON)
    more = len(call.message) > _LISTED_REASON and link("Read all", to)
    return format_html('<div class="th-reason">{}</div>', join([outcome(call), reason and quiet(reason), more]))


def took(call: Call) -> str:
    return "" if call.outcome in REFUSALS | UNFINISHED else milliseconds(call.duration_ms)


def details(call: Call, more: Mapping[str, object]) -> Sequence[object]:
    """Return the cards of one call's page. `more` holds the facts that differ between the sites."""
    about = {
        "Time": f"{call.at:%Y-%m-%d %H:%M:%S} UTC",
        "Tool": call.tool and code(call.tool),
        "Outcome": join([outcome(call), quiet(call.get_outcome_display()) if call.outcome != "ok" else ""]),
        "Took": took(call),
    }
    return [
        card("", facts({**about, **more})),
        call.message and card("Message", block(call.message)),
        call.arguments and card("Arguments", block(call.arguments), about=ARGUMENTS_NOTE),
    ]


def _shortcuts(name: str) -> Mapping[str, str]:
    return {"outcome": _OUTCOMES, "minutes": _TIMES}.get(name, {})


def _choices(request: PageRequest, name: str, labels: Mapping[str, str]) -> SafeString:
    return choices(
        (label, request.with_query(**{name: value, "before": ""}), request.param(name) == value)
        for value, label in labels.items()
    )
