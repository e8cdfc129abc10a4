"""What the modules in `pages` declare: pages, their places in the navigation, and things that need attention."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from django.apps import apps
from django.db.models import Model
from django.http import HttpResponseBase

if TYPE_CHECKING:
    from toolhub.admin.visits import Visit

_View = TypeVar("_View", bound=Callable[..., HttpResponseBase])
_Check = Callable[["Visit"], Iterable["Notice"]]
Section = Literal["", "Configure", "Activity", "Platform"]


@dataclass(frozen=True)
class Nav:
    title: str
    #: The name of a Material Symbol.
    icon: str
    section: Section = ""


@dataclass(frozen=True)
class Page:
    route: str
    view: Callable[..., HttpResponseBase]
    nav: Nav | None
    tab: str
    order: int
    platform_only: bool
    post_only: bool
    shown_for: Callable[[Any], bool]
    #: The URL's parameters that are named for a model.
    models: dict[str, type[Model]]

    @property
    def name(self) -> str:
        return self.view.__name__


@dataclass(frozen=True)
class Notice:
    text: str
    link: str
    level: Literal["warning", "danger"] = "warning"


PAGES: list[Page] = []
CHECKS: list[_Check] = []


def page(
    route: str,
    *,
    nav: Nav | None = None,
    tab: str = "",
    order: int = 50,
    platform_only: bool = False,
    post_only: bool = False,
    shown_for: Callable[[Any], bool] = lambda row: True,
) -> Callable[[_View], _View]:
    """Serve a view under /admin/, by its function's name.

    `tab` makes it a tab of the row in its URL, for the rows that `shown_for` accepts. `order` places
    the tab or the navigation entry.
    """

    def register(view: _View) -> _View:
        known = {model.__name__.lower(): model for model in apps.get_models()}
        models = {name: known[name] for name in re.findall(r"(\w+)>", route) if name in known}
        PAGES.append(Page(route, view, nav, tab, order, platform_only, post_only, shown_for, models))
        PAGES.sort(key=lambda each: each.order)
        return view

    return register


def attention(check: _Check) -> _Check:
    """Run a check for each view of the dashboard. It makes a fixed number of queries, through `visit.rows`."""
    CHECKS.append(check)
    return check
