"""One request for a page: who makes it, what it asks, and the ways to answer that every site has."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeVar

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from toolhub.services.actors import Actor
from toolhub.web.parts import button, hidden, icon, join

PAGE_ROWS = 50
# Unfold's Alpine evaluates its attributes, and its theme is an inline style. No inline script runs.
CONTENT_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
)
_M = TypeVar("_M", bound=Model)
_T = TypeVar("_T")
_Row_co = TypeVar("_Row_co", covariant=True)


class Sliceable(Protocol[_Row_co]):
    """A list, a query, or anything else that can give some rows without reading all."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Iterable[_Row_co]: ...


class Visit:
    def __init__(self, request: HttpRequest, actor: Actor) -> None:
        self.request = request
        self.actor = actor
        self.posted = request.method == "POST"

    def asked(self, name: str) -> str:
        """A parameter of the query string."""
        return self.request.GET.get(name, "").strip()

    def posted_ids(self, name: str) -> set[int]:
        """The numbers in these fields, each of which may hold several."""
        return {int(each) for text in self.request.POST.getlist(name) for each in text.split() if _is_id(each)}

    def with_query(self, **changes: object) -> str:
        """This page's address with some parameters changed. An empty one is left out."""
        query = self.request.GET.copy()
        for name, value in changes.items():
            query.setlist(name, [str(value)] if value else [])
        return f"?{query.urlencode()}"

    def paged(
        self, rows: Sliceable[_T], size: int = PAGE_ROWS, *, parameter: str = "page"
    ) -> tuple[list[_T], SafeString]:
        """One numbered page of rows, and the links to the others."""
        page: Page[_T] = Paginator(rows, size).get_page(self.asked(parameter))  # type: ignore[arg-type]
        links = [
            f"{page.start_index():,}–{page.end_index():,} of {page.paginator.count:,}",
            page.has_previous() and button("Previous", self.with_query(**{parameter: page.number - 1})),
            page.has_next() and button("Next", self.with_query(**{parameter: page.number + 1})),
        ]
        return list(page), _pager(links if page.has_other_pages() else [])

    def newest(self, rows: QuerySet[_M]) -> tuple[list[_M], SafeString]:
        """Like `paged`, for a log that is too long to count."""
        before = self.asked("before")
        found = list((rows.filter(pk__lt=before) if _is_id(before) else rows).order_by("-pk")[: PAGE_ROWS + 1])
        links = [
            before and button("Newest", self.with_query(before="")),
            len(found) > PAGE_ROWS and button("Older", self.with_query(before=found[PAGE_ROWS - 1].pk)),
        ]
        return found[:PAGE_ROWS], _pager(links)

    def part(self, template: str, **context: Any) -> SafeString:
        return render_to_string(template, {"actor": self.actor, **context}, self.request)

    def action(
        self, label: str, to: str, *, confirm: str = "", style: str = "", symbol: str = "", **fields: object
    ) -> SafeString:
        """A button that posts `fields`, after asking `confirm`."""
        return format_html(
            '<form method="post" action="{}" data-confirm="{}">{}<button class="th-button {}">{}{}</button></form>',
            to,
            confirm,
            hidden({"csrfmiddlewaretoken": get_token(self.request), **fields}),
            style,
            icon(symbol),
            label,
        )

    def done(self, message: str, to: str = "") -> HttpResponse:
        """After a change: go to `to`, or to this page again."""
        messages.success(self.request, message)
        to = to or self.request.get_full_path()
        # A script that follows a redirect itself would use up the message.
        return (
            HttpResponse(status=204, headers={"Location": to}) if "X-In-Place" in self.request.headers else redirect(to)
        )


def _is_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 19


def _pager(links: Sequence[object]) -> SafeString:
    return format_html('<nav class="th-pager">{}</nav>', join(links)) if any(links) else SafeString()
