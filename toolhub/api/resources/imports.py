"""Importing the MCP servers of a host's configuration file."""

from typing import Literal

from toolhub.api.operations import operation
from toolhub.api.shapes import Output
from toolhub.contracts import JsonObject
from toolhub.models import Tenant
from toolhub.services.actors import Actor
from toolhub.services.sources.host_files.pasting import Paste, import_paste


class ImportedServer(Output):
    name: str
    status: Literal["ready", "imported", "exists", "failed"]
    """`ready` is the end of a dry run. `exists` means that a source of this name was left as it is."""
    entry: JsonObject
    """The source as a manifest would hold it, with `${NAME}` in place of each secret."""
    secrets: list[str]
    """The names of its secrets."""
    notes: list[str]
    """What did not carry over, and what was added."""
    tools: int | None
    """How many tools were loaded."""
    error: str


class SourceImport(Output):
    servers: list[ImportedServer]


@operation("POST", "source-imports/", either_owner=True)
def import_sources(actor: Actor, tenant: Tenant | None, body: Paste) -> SourceImport:
    """Make sources of the MCP servers in a host's file. One that fails does not stop the rest: read each `status`."""
    return SourceImport(servers=[ImportedServer.of(each) for each in import_paste(actor, body, tenant)])
