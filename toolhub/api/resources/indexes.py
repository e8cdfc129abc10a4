"""The search index of a root."""

import datetime

from toolhub.api.operations import operation
from toolhub.api.shapes import Output, one
from toolhub.models import Tenant
from toolhub.services.actors import Actor
from toolhub.services.tenants.indexes import State, index_status


class IndexOut(Output):
    state: State
    explanation: str
    files: int | None
    """This and the next three are null unless the index is ready."""
    text_bytes: int | None
    index_bytes: int | None
    built_at: datetime.datetime | None
    files_done: int | None
    """This and the next are null unless a build is under way."""
    files_to_do: int | None


@operation("GET", "tenants/<tenant>/roots/<name>/index/")
def get_index(actor: Actor, tenant: Tenant, name: str) -> IndexOut:
    """Read the state, size and progress of a root's search index."""
    return IndexOut.of(index_status(actor, one(actor, tenant.roots.all(), name=name)))
