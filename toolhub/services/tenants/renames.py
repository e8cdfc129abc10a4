"""Warns when a tool's new name changes which keys may call it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from toolhub.models import ApiKey
from toolhub.runtime.access import compiled_patterns
from toolhub.services.changes import Changing
from toolhub.wording import some_of


@dataclass(frozen=True)
class Rename:
    tenant_id: int
    #: The tool as `source/tool`, which stays the same.
    path: str
    old: str
    new: str


def warn_of_renames(change: Changing, renames: Iterable[Rename]) -> None:
    by_tenant = defaultdict(list)
    for each in renames:
        if each.old != each.new:
            by_tenant[each.tenant_id].append(each)
    losing, gaining = [], []
    keys = ApiKey.objects.filter(tenant__in=by_tenant, tenant__deleted_at=None, revoked_at=None).order_by("pk")
    for key in (each for each in keys if each.tools and each.status == "active"):
        matches = compiled_patterns(tuple(key.tools)).match
        by_name = [each for each in by_tenant[key.tenant_id or 0] if not matches(each.path)]
        if lost := [each.old for each in by_name if matches(each.old) and not matches(each.new)]:
            losing.append(f"{key} loses {some_of(lost, 3)}")
        if gained := [each.new for each in by_name if matches(each.new) and not matches(each.old)]:
            gaining.append(f"{key} gains {some_of(gained, 3)}")
    if losing or gaining:
        change.warn_of_loss(f"Some keys are narrowed to tools by name, so the key {some_of(losing + gaining)}.")
