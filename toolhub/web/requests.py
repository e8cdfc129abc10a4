"""The request that every page's view gets, and the one function that serves pages."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Protocol, TypeVar
from urllib.parse import urlsplit

from django.contrib import messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Page as Slice
from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.middleware.csrf import get_token
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.safestring import SafeString
from django.views.decorators.cache import never_cache

from toolhub.guards.secrets import tokens
from toolhub.models import Change, ChangeOrigin
from toolhub.services.actors import Actor
from toolhub.services.changes import asking_first
from toolhub.services.errors import Conflict, Forbidden, NotFound, ServiceError, Unconfirmed
from toolhub.web.parts import button, hidden, icon, join, note, row
from toolhub.web.repeats import AlreadySent, respond_once
from toolhub.web.sites import Page, Site

PAGE_ROWS = 50
# Unfold's Alpine evaluates its attributes, and its theme is an inline style. No inline script runs.
CONTENT_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
)
_M = TypeVar("_M", bound=Model)
_T = TypeVar("_T")
_View = Callable[..., HttpResponseBase]
_Row_co = TypeVar("_Row_co", covariant=True)


class Sliceable(Protocol[_Row_co]):
    """A list, a query, or anything else that can give some rows without reading all."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Iterable[_Row_co]: ...


class PageRequest(ABC):
    """A view gets this in place of Django's request. Each site says how rows are found and pages are laid out."""

    site: ClassVar[Site]
    #: The history records this as the origin of the site's changes.
    origin: ClassVar[ChangeOrigin]
    template: ClassVar[str]
    #: This is the name of the site's first page.
    home: ClassVar[str]

    def __init__(self, http: HttpRequest, page: Page) -> None:
        self.http = http
        self.page = page
        self.is_post = http.method == "POST"
        self.logged_in = http.user.is_authenticated
        self.actor = Actor.of_user(self.user, self.origin) if self.logged_in else Actor("", self.origin)
        #: This is the row that the URL names. The page shows its tabs.
        self.subject: Model | None = None
        #: Each form of stored values puts here the hidden field that says what it showed.
        self.baselines: dict[str, str] = {}
        #: The user is to be asked about these before the form that was sent takes effect.
        self.losses: list[str] = []
        self._last_change = _last_change() if self.is_post and self.logged_in else None
        self._subject_as_read: Model | None = None

    @classmethod
    def view_for(cls, page: Page) -> _View:
        """Return the Django view of a page. Every page of both sites is served through it."""

        def view(http: HttpRequest, **parameters: Any) -> HttpResponseBase:
            if not (page.public or http.user.is_authenticated):
                return redirect_to_login(http.get_full_path(), cls.site.url("login"))
            return cls(http, page).respond(parameters)

        return never_cache(with_content_policy(view))

    def respond(self, parameters: dict[str, Any]) -> HttpResponseBase:
        if self.page.post_only and not self.is_post:
            advice = note("This address belongs to a button, and nothing was changed. Press the button again.")
            response = self.show_problem("Nothing was done", advice, status=405)
            response["Allow"] = "POST"
            return response
        if not self.is_post or self.page.repeatable:
            return self._run_view(parameters)
        try:
            return respond_once(self.http, lambda: self._run_view(parameters))
        except AlreadySent as repeat:
            return self.show_problem("Already sent", note(repeat), status=409)

    def _run_view(self, parameters: dict[str, Any]) -> HttpResponseBase:
        try:
            if "%00" in self.http.get_full_path():
                raise Http404
            rows = {name: self.find(model, parameters[name]) for name, model in self.page.models.items()}
            if self.page.platform_only:
                self.actor.require_platform("open this page")
            self.subject = next(iter(rows.values()), None)
            self._subject_as_read = copy.deepcopy(self.subject) if self.is_post else None
            accepted = self.http.POST.get("_confirmed", "").split()
            with asking_first(lambda loss: tokens.digest(loss) in accepted):
                return self.page.view(self, **parameters | rows)
        except Unconfirmed as unconfirmed:
            return self._ask_about(unconfirmed.losses)
        except Http404:
            return self.show_not_found()
        except ServiceError as error:
            return self.show_error(error)

    def require_subject_unchanged(self) -> None:
        """Refuse to go on if someone has changed the page's row since this request read it."""
        read = self._subject_as_read
        if read is None or _last_change() == self._last_change:
            return
        stored = type(read)._default_manager.filter(pk=read.pk).values().first()
        if stored is None:
            raise NotFound("This was removed meanwhile.")
        if any(getattr(read, name) != value for name, value in stored.items()):
            raise Conflict("Someone else saved this at the same moment. Save again to add your changes to theirs.")

    def question(self) -> dict[str, Any]:
        """Return what a template needs to ask about the losses."""
        return {"losses": self.losses, "confirmation": " ".join(map(tokens.digest, self.losses))}

    def _ask_about(self, losses: list[str]) -> HttpResponse:
        """Show a page that can send the same fields again, for a button that has no form to come back to."""
        self.losses[:] = losses
        fields = self.http.POST.copy()
        for name in ("csrfmiddlewaretoken", "_confirmed", "_back"):
            fields.pop(name, None)
        fields["_back"] = self.previous_page()
        sent = join(hidden({name: each}) for name, values in fields.lists() for each in values)
        asking = self.fragment("toolhub/confirm.html", sent=sent, back=fields["_back"], **self.question())
        return self.show("Go on?", asking, narrow=True)

    def previous_page(self) -> str:
        """Return the address of the page of this server that led here, or else of the site's first page."""
        came_from = self.http.POST.get("_back") or self.http.headers.get("Referer", "")
        is_ours = url_has_allowed_host_and_scheme(came_from, self.http.get_host())
        return came_from if is_ours else self.site.url(self.home)

    @abstractmethod
    def find(self, model: type[Model], key: object) -> Model:
        """Return the row that a URL parameter names. Raise Http404 if there is none that this person may see."""

    @abstractmethod
    def layout(self, title: str) -> dict[str, Any]:
        """Return what the site's template needs besides the page's own parts."""

    @property
    def user(self) -> User:
        assert isinstance(self.http.user, User)
        return self.http.user

    def show(
        self, title: str, *parts: object, actions: Sequence[object] = (), narrow: bool = False, status: int = 200
    ) -> HttpResponse:
        """Render a whole page from its parts. `actions` stand beside the heading."""
        context = {"title": title, "parts": list(filter(None, parts)), "actions": join(actions), "narrow": narrow}
        if self.subject and self.page.tab and len(tabs := self.tabs_of(self.subject)) > 1:
            context["tabs"] = [(each.tab, self.tab_url(each, self.subject), each is self.page) for each in tabs]
        return render(self.http, self.template, self.layout(title) | context, status=status)

    def show_not_found(self) -> HttpResponse:
        self.subject = None
        return self.show_problem("Not found", note("There is no such page, or it is not yours to see."), status=404)

    def show_problem(self, title: str, *parts: object, status: int) -> HttpResponse:
        """Show an error page, with the ways on from it."""
        back, home = self.previous_page(), self.site.url(self.home)
        leads_on = back != home and urlsplit(back).path != self.site.url("login")
        ways = row(leads_on and button("Go back", back), button("Go to the start page", home))
        return self.show(title, *parts, ways, narrow=not self.subject, status=status)

    def show_error(self, error: ServiceError) -> HttpResponse:
        status = 404 if isinstance(error, NotFound) else 403 if isinstance(error, Forbidden) else 400
        problem = note(" ".join(each.message for each in error.problems), "danger")
        return self.show_problem("That did not work", problem, status=status)

    def tabs_of(self, row: Model) -> list[Page]:
        tabs = [each for each in self.site.pages if each.tab and list(each.models.values()) == [type(row)]]
        return [each for each in tabs if (self.actor.platform or not each.platform_only) and each.shown_for(row)]

    def tab_url(self, tab: Page, row: Model) -> str:
        return self.site.url(tab.name, row)

    def param(self, name: str) -> str:
        """Return a parameter of the query string, or an empty text."""
        return self.http.GET.get(name, "").strip()

    def posted_ids(self, name: str) -> set[int]:
        """Return the numbers in these fields, each of which may hold several."""
        return {int(each) for text in self.http.POST.getlist(name) for each in text.split() if _is_id(each)}

    def with_query(self, **changes: object) -> str:
        """Return this page's address with some parameters changed. An empty one is left out."""
        query = self.http.GET.copy()
        for name, value in changes.items():
            query.setlist(name, [str(value)] if value else [])
        return f"?{query.urlencode()}"

    def paged(
        self, rows: Sliceable[_T], size: int = PAGE_ROWS, *, parameter: str = "page"
    ) -> tuple[list[_T], SafeString]:
        """Return one numbered page of rows, and the links to the others."""
        page: Slice[_T] = Paginator(rows, size).get_page(self.param(parameter))  # type: ignore[arg-type]
        links = [
            f"{page.start_index():,}–{page.end_index():,} of {page.paginator.count:,}",
            page.has_previous() and button("Previous", self.with_query(**{parameter: page.number - 1})),
            page.has_next() and button("Next", self.with_query(**{parameter: page.number + 1})),
        ]
        return list(page), _pager(links if page.has_other_pages() else [])

    def paged_by_id(self, rows: QuerySet[_M]) -> tuple[list[_M], SafeString]:
        """Page by id, newest first, for a log that is too long to count."""
        before = self.param("before")
        found = list((rows.filter(pk__lt=before) if _is_id(before) else rows).order_by("-pk")[: PAGE_ROWS + 1])
        links = [
            before and button("Newest", self.with_query(before="")),
            len(found) > PAGE_ROWS and button("Older", self.with_query(before=found[PAGE_ROWS - 1].pk)),
        ]
        return found[:PAGE_ROWS], _pager(links)

    def fragment(self, template: str, **context: Any) -> SafeString:
        return render_to_string(template, {"actor": self.actor, **context}, self.http)

    def post_button(
        self, label: str, to: str, *, confirm: str = "", style: str = "", symbol: str = "", **fields: object
    ) -> SafeString:
        """Return a button that posts `fields`, after asking `confirm`."""
        return format_html(
            '<form method="post" action="{}" data-confirm="{}">{}<button class="th-button {}">{}{}</button></form>',
            to,
            confirm,
            hidden({"csrfmiddlewaretoken": get_token(self.http), **fields}),
            style,
            icon(symbol),
            label,
        )

    def succeed(self, message: str, to: str = "") -> HttpResponse:
        """Show a success message, and redirect to `to` or to this page."""
        messages.success(self.http, message)
        to = to or self.http.get_full_path()
        # A script that follows a redirect itself would use up the message.
        return HttpResponse(status=204, headers={"Location": to}) if "X-In-Place" in self.http.headers else redirect(to)


def with_content_policy(view: _View) -> _View:
    @functools.wraps(view)
    def guarded(http: HttpRequest, **parameters: Any) -> HttpResponseBase:
        response = view(http, **parameters)
        response.headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
        return response

    return guarded


def _last_change() -> int | None:
    return Change.objects.order_by("-pk").values_list("pk", flat=True).first()


def _is_id(text: str) -> bool:
    return text.isdecimal() and len(text) < 19


def _pager(links: Sequence[object]) -> SafeString:
    return format_html('<div class="th-pager">{}</div>', join(links)) if any(links) else SafeString()
