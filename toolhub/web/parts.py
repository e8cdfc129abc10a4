"""The pieces that pages are made of. Each escapes whatever is not already markup."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from html import unescape
from typing import Literal

from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import conditional_escape, escape, format_html, strip_tags
from django.utils.safestring import SafeString
from django.utils.timesince import timesince, timeuntil

from toolhub.models import Call
from toolhub.runtime.log.usage import ERRORS, REFUSALS

Tone = Literal["", "good", "warning", "danger", "info"]
_UNNAMED = '<span class="th-unseen">More</span>'


def page_url(page: str, /, *rows: Model | int | str, **query: object) -> str:
    arguments = [row.pk if isinstance(row, Model) else row for row in rows]
    return reverse(page, args=arguments, query={name: str(each) for name, each in query.items() if each})


def join(parts: Iterable[object]) -> SafeString:
    """Concatenate parts, leaving out the empty ones."""
    return SafeString(" ".join(conditional_escape(each) for each in parts if each))  # type: ignore[arg-type]


def icon(name: str) -> SafeString:
    markup = '<span class="material-symbols-outlined" aria-hidden="true">{}</span>'
    return format_html(markup, name) if name else SafeString()


def link(text: object, to: str) -> SafeString:
    return format_html('<a class="th-link" href="{}">{}</a>', to, text)


def button(text: str, to: str, *, style: str = "", symbol: str = "") -> SafeString:
    """`style` may hold `primary`, `danger` and `small`."""
    return format_html('<a class="th-button {}" href="{}">{}{}</a>', style, to, icon(symbol), text)


def badge(text: object, tone: Tone = "") -> SafeString:
    return format_html('<span class="th-badge {}">{}</span>', tone, text)


def outcome(call: Call) -> SafeString:
    tone: Tone = "danger" if call.outcome in ERRORS else "warning" if call.outcome in REFUSALS else ""
    return badge(call.outcome + f" ×{call.count:,}" * (call.count > 1), "good" if call.outcome == "ok" else tone)


def code(text: object) -> SafeString:
    return format_html("<code>{}</code>", text)


def quiet(text: object) -> SafeString:
    return format_html('<span class="th-quiet">{}</span>', text)


def block(text: str, *, copy: bool = False) -> SafeString:
    """Show text exactly as it is, with its line breaks."""
    copier = format_html('<button type="button" class="th-button small" data-copy>{}</button>', "Copy") if copy else ""
    return format_html('<div class="th-block"><pre>{}</pre>{}</div>', text, copier)


def note(text: object, tone: Tone = "info") -> SafeString:
    return format_html(
        '<div class="th-note {}" role="{}">{}</div>', tone, "alert" if tone == "danger" else "note", text
    )


def when(moment: datetime | None, otherwise: str = "never") -> SafeString:
    """Return how long ago or ahead, with the exact time on hover."""
    if moment is None:
        return quiet(otherwise)
    ahead = moment - timezone.now()
    if abs(ahead) < timedelta(minutes=1):
        text = "just now"
    else:
        text = f"in {timeuntil(moment, depth=1)}" if ahead > timedelta() else f"{timesince(moment, depth=1)} ago"
    return format_html('<time title="{} UTC">{}</time>', f"{moment:%Y-%m-%d %H:%M:%S}", text)


def milliseconds(value: float) -> str:
    return f"{value / 1000:,.1f} s" if value >= 1000 else f"{value:.{1 if value < 100 else 0}f} ms"


def row(*parts: object) -> SafeString:
    return format_html('<div class="th-row">{}</div>', join(parts))


def columns(*parts: object) -> SafeString:
    return format_html('<div class="th-columns">{}</div>', join(parts))


def card(title: str, *parts: object, about: str = "") -> SafeString:
    return format_html('<section class="th-card">{}{}</section>', _header(title, about), join(parts))


def facts(values: Mapping[str, object]) -> SafeString:
    """Show names with their values, leaving out the empty ones."""
    pairs = (format_html("<dt>{}</dt><dd>{}</dd>", name, value) for name, value in values.items() if value)
    return format_html('<dl class="th-facts">{}</dl>', join(pairs))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: object = "Nothing here yet.", title: str = ""
) -> SafeString:
    """Show a table. A column whose heading begins with `>` is aligned right.

    On a phone each row is a block, in which a cell stands beside its heading.
    """
    sides = [' class="right"' * heading.startswith(">") for heading in headings]

    names = [join([each[1:] if side else each]) for side, each in zip(sides, headings, strict=True)]
    starts = [f'<td{side} data-label="{_label(name)}">' for side, name in zip(sides, names, strict=True)]

    def cells(values: Iterable[object]) -> str:
        texts = (f"{each:,}" if type(each) is int else join([each]) for each in values)
        return "<tr>" + "".join(f"{start}{text}</td>" for start, text in zip(starts, texts, strict=True)) + "</tr>"

    if body := "".join(map(cells, rows)):
        head = "".join(f"<th{side}>{name or _UNNAMED}</th>" for side, name in zip(sides, names, strict=True))
        whole = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        content = SafeString(f'<div class="th-scroll">{whole}</div>')
    else:
        content = format_html('<p class="th-empty">{}</p>', empty)
    return format_html('<section class="th-card th-table">{}{}</section>', _header(title, ""), content)


def search(value: str, hint: str, *more: object, **kept: object) -> SafeString:
    """Show a search box that sets the parameter `q`, and keeps the parameters in `kept`."""
    return format_html(
        '<form class="th-row"><input class="th-input th-search" type="search" name="q" value="{0}" placeholder="{1}" '
        'aria-label="{1}">{2}</form>',
        value,
        hint,
        join([*more, hidden({name: each for name, each in kept.items() if each})]),
    )


def hidden(fields: Mapping[str, object]) -> SafeString:
    return join(format_html('<input type="hidden" name="{}" value="{}">', *each) for each in fields.items())


def choices(options: Iterable[tuple[str, str, bool]]) -> SafeString:
    """Show a row of links of which one is current. Each option is a label, an address, and whether it is current."""
    links = (
        format_html('<a href="{}" aria-current="{}">{}</a>', to, str(on).lower(), text) for text, to, on in options
    )
    return format_html('<div class="th-choices" role="group">{}</div>', join(links))


def _label(heading: SafeString) -> str:
    return escape(unescape(strip_tags(heading)))


def _header(title: str, about: str) -> SafeString:
    subtitle = format_html("<p>{}</p>", about) if about else ""
    return format_html("<header><h3>{}</h3>{}</header>", title, subtitle) if title else SafeString()
