"""The registries that admin pages add themselves to: the site, and the dashboard's checks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from toolhub.web.sites import Site

SITE = Site("admin", "toolhub.admin.pages")
page, url = SITE.page, SITE.url


@dataclass(frozen=True)
class Notice:
    """A line under "Needs attention" on the dashboard."""

    text: str
    link: str
    level: Literal["warning", "danger"] = "warning"


_Check = TypeVar("_Check", bound=Callable[[Any], Iterable[Notice]])
DASHBOARD_CHECKS: list[Callable[[Any], Iterable[Notice]]] = []


def dashboard_check(check: _Check) -> _Check:
    """Run a check at each view of the dashboard. It takes the AdminRequest, and makes a fixed number of queries."""
    DASHBOARD_CHECKS.append(check)
    return check
