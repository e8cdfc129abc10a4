"""The registry of a site's pages. The admin and the members' site each have one."""

import importlib
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.apps import apps
from django.db.models import Model
from django.http.response import HttpResponseBase

from toolhub.web.parts import page_url

_View = TypeVar("_View", bound=Callable[..., HttpResponseBase])


@dataclass(frozen=True)
class Nav:
    """A page's entry in the sidebar."""

    title: str
    #: This is the name of a Material Symbol.
    icon: str
    section: str = ""


@dataclass(frozen=True)
class Page:
    route: str
    view: Callable[..., HttpResponseBase]
    nav: Nav | None
    tab: str
    order: int
    public: bool
    platform_only: bool
    post_only: bool
    repeatable: bool
    shown_for: Callable[[Any], bool]
    #: A URL parameter that is named for a model reaches the view as a row of that model.
    models: dict[str, type[Model]]

    @property
    def name(self) -> str:
        return self.view.__name__


class Site:
    def __init__(self, namespace: str, package: str) -> None:
        """`namespace` is the site's URL namespace, and `package` holds the modules that declare its pages."""
        self._namespace = namespace
        self._package = package
        self.pages: list[Page] = []

    def page(
        self,
        route: str,
        *,
        nav: Nav | None = None,
        tab: str = "",
        order: int = 50,
        public: bool = False,
        platform_only: bool = False,
        post_only: bool = False,
        repeatable: bool = False,
        shown_for: Callable[[Any], bool] = lambda row: True,
    ) -> Callable[[_View], _View]:
        """Register a view under its function's name. It needs a login unless it is `public`.

        `tab` makes the page a tab of the row in its URL, for the rows that `shown_for` accepts. `order` places
        the tab or the sidebar entry. A form that is sent twice takes effect once, unless the page is `repeatable`.
        """

        def register(view: _View) -> _View:
            known = {model.__name__.lower(): model for model in apps.get_models()}
            models = {name: known[name] for name in re.findall(r"(\w+)>", route) if name in known}
            self.pages.append(
                Page(route, view, nav, tab, order, public, platform_only, post_only, repeatable, shown_for, models)
            )
            self.pages.sort(key=lambda each: each.order)
            return view

        return register

    def url(self, name: str, /, *rows: Model | int | str, **query: object) -> str:
        return page_url(f"{self._namespace}:{name}", *rows, **query)

    def load_pages(self) -> list[Page]:
        """Import every module of the site's package, so that adding a page edits no list."""
        for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
            importlib.import_module(f"{self._package}.{module.name}")
        return self.pages
