"""Refuses settings that name a tool which does not exist. Such a typo would otherwise fail silently, much later."""

from collections.abc import Iterable

from django.db.models import Q

from toolhub.calls.jobs.approvals import notice_arguments
from toolhub.contracts import ToolError, ToolUse
from toolhub.guards.compute.pool import with_own_pool
from toolhub.models import Grant, Tenant, Tool
from toolhub.runtime.own_tools import RESERVED_NAMES
from toolhub.schemas.arguments import ArgumentRules
from toolhub.services.actors import SYSTEM, Actor
from toolhub.services.errors import Invalid, at
from toolhub.services.tenants.selection import ToolFinder
from toolhub.wording import did_you_mean, quoted


def check_uses(actor: Actor, owner: Tenant | None, uses: Iterable[ToolUse]) -> None:
    """Check that each use names a tool that the actor can see, as `source/tool` or by any name that it is published
    under.
    """
    tools = actor.restrict(Tool.objects.filter(Q(source__tenant=None) | Q(source__tenant=owner)))
    renames = (owner.grants if owner else Grant.objects).exclude(name="").values_list("name", flat=True).distinct()
    known = {*RESERVED_NAMES, *renames}
    for source, name, public_name, alias in tools.values_list("source__name", "name", "public_name", "alias"):
        known |= {f"{source}/{name}", public_name, alias or public_name}
    for use in uses:
        if use.name not in known:
            raise Invalid(
                f"At line {use.line}: there is no tool {quoted(use.name)}.{did_you_mean(use.name, known)}", *use.field
            )


def check_approvals(tenant: Tenant) -> None:
    finder = ToolFinder(SYSTEM)
    for index, pattern in enumerate(tenant.approval):
        with at("approval", index):
            finder.match(tenant, pattern)
    if not tenant.notice_tool:
        return
    with at("notice_tool"):
        source, tools = finder.match(tenant, tenant.notice_tool)
        if [f"{source}/{tool.name}" for tool in tools] != [tenant.notice_tool]:
            raise Invalid("Name one tool, with no *.")
    try:
        sample = notice_arguments(tenant.notice_arguments, "A call waits.", tenant.url)
        rules = ArgumentRules(tools[0].spec.input_schema, {})
        with_own_pool(lambda pool: rules.apply(sample, pool))
    except ToolError as error:
        raise Invalid(str(error), "notice_arguments") from None
