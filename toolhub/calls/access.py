"""Says what a caller may use. Listing, calling and the admin all ask here."""

import fnmatch
import functools
import re
from dataclasses import dataclass

from toolhub.calls.own_tools import JOB_TOOLS, own_offers
from toolhub.calls.snapshots import Offer, TenantSnapshot
from toolhub.contracts import Principal
from toolhub.models import Tool

_ACTIVE = Tool.State.ACTIVE.value


@functools.lru_cache(maxsize=4096)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(pattern) for pattern in patterns))


@dataclass(frozen=True, slots=True)
class Caller:
    principal: Principal
    tenant: TenantSnapshot

    def why_not(self, offer: Offer) -> str | None:
        """Why this caller may not use a granted tool; None when it may."""
        if not offer.tool_id:
            return None
        if not offer.enabled:
            return "The tool is switched off for this tenant."
        if not offer.source.enabled:
            return "The tool's source is disabled."
        if offer.state != _ACTIVE:
            return f"The tool is {Tool.State(offer.state).label.lower()}."
        if self.principal.read_only and not offer.read_only:
            if offer.spec.read_only:
                return "The key is read-only, and no admin has confirmed that the tool is."
            return "The key is read-only, and the tool can change things."
        if patterns := self.principal.tool_patterns:
            pattern = _compiled(patterns)
            if not (pattern.match(offer.path) or pattern.match(offer.name)):
                return "The tool matches none of the key's patterns."
        if offer.spec.needs_writable_root and not any(root.writable for root in self.tenant.roots):
            return "The tenant has no writable root."
        return None

    def find(self, name: str) -> Offer | None:
        """The tool of this name, usable or not."""
        return self.tenant.offers.get(name) or own_offers().get(name)

    def offers(self, role: str = "tool") -> list[Offer]:
        """The granted tools, or prompts, that this caller may use."""
        return [each for each in self.tenant.offers.values() if each.spec.role == role and self.why_not(each) is None]

    def resource_offers(self) -> list[Offer]:
        """Those that open resources. Fixed arguments narrow a tool in ways that a resource would get round."""
        return [
            each
            for each in self.tenant.offers.values()
            if (each.spec.lists_resources or each.spec.reads_resources)
            and not each.fixed_arguments
            and self.why_not(each) is None
        ]

    def listed(self) -> list[Offer]:
        """What a host is shown: the usable tools, and Toolhub's own where those need them."""
        offers = self.offers()
        if any(offer.slow or offer.spec.slow for offer in offers):
            offers += [own_offers()[name] for name in JOB_TOOLS]
        return offers

    def tool_list(self) -> bytes:
        """The declarations of the usable tools, as a JSON array."""
        name = ("tool list", self.principal.tool_patterns, self.principal.read_only)
        encoded: bytes | None = self.tenant.derived.get(name)
        if encoded is None:
            encoded = self.tenant.derived[name] = b"[%b]" % b",".join(each.declaration for each in self.listed())
        return encoded
