"""The files of a managed root, and the versions that any root keeps."""

import base64
import datetime
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator

from toolhub.api.operations import operation
from toolhub.api.shapes import ListPage, Output, Paging, one
from toolhub.guards.sandbox.paths import shown
from toolhub.kinds.files.versions import Listed, Version
from toolhub.models import Tenant
from toolhub.services.actors import Actor
from toolhub.services.errors import Invalid
from toolhub.services.inputs.fields import Text
from toolhub.services.inputs.parsing import Input
from toolhub.services.tenants import root_files

#: As base64, this fits in the body of a request.
MAX_FILE_BYTES = 12_000_000
_ROOT = "tenants/<tenant>/roots/<name>/"


def _base64(text: str) -> str:
    try:
        base64.b64decode(text := "".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("Give the file's bytes in base64.") from None
    return text


class InFolder(Paging):
    folder: Text = ""
    """From the root; by default the root itself."""


class AtPath(Input):
    path: Text
    """From the root."""


class FileContent(AtPath):
    base64: Annotated[str, AfterValidator(_base64)]
    """The file's bytes, up to 12 MB."""


class FileContentOut(Output, FileContent):
    pass


class FileOut(Output):
    path: str
    """From the root. A folder's ends in a slash."""
    size: int | None
    changed_at: datetime.datetime


class VersionOut(Output):
    id: str
    path: str
    action: str
    """What ended it: overwritten, edited or deleted."""
    at: datetime.datetime
    size: int


@operation("GET", f"{_ROOT}files/")
def list_files(actor: Actor, tenant: Tenant, name: str, query: InFolder) -> ListPage[FileOut]:
    """List one folder of a managed root."""
    found = root_files.entries(actor, one(actor, tenant.roots.all(), name=name), query.folder)
    return _page(found, query, FileOut.of)


@operation("GET", f"{_ROOT}file/")
def download_file(actor: Actor, tenant: Tenant, name: str, query: AtPath) -> FileContentOut:
    """Read a file of a managed root."""
    with root_files.open_file(actor, one(actor, tenant.roots.all(), name=name), query.path) as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Invalid(f"The file is over {MAX_FILE_BYTES:,} bytes. Download it in the admin.", "path")
    return FileContentOut.of(query, base64=base64.b64encode(data).decode())


@operation("PUT", f"{_ROOT}file/")
def upload_file(actor: Actor, tenant: Tenant, name: str, body: FileContent) -> None:
    """Put a file in a managed root, making its folders. One that it replaces is kept as a version."""
    root = one(actor, tenant.roots.all(), name=name)
    content = base64.b64decode(body.base64)
    root_files.upload(actor, root, body.path, [content], len(content))


@operation("DELETE", f"{_ROOT}file/")
def delete_file(actor: Actor, tenant: Tenant, name: str, query: AtPath) -> None:
    """Delete a file or a folder of a managed root. The files are kept as versions."""
    root_files.delete(actor, one(actor, tenant.roots.all(), name=name), query.path)


@operation("GET", f"{_ROOT}versions/")
def list_versions(actor: Actor, tenant: Tenant, name: str, query: Paging) -> ListPage[VersionOut]:
    """List what was overwritten or deleted in a root, newest first."""
    found = root_files.versions(actor, one(actor, tenant.roots.all(), name=name))
    return _page(found, query, _shown)


@operation("POST", f"{_ROOT}versions/<id>/restore/")
def restore_version(actor: Actor, tenant: Tenant, name: str, id: str) -> VersionOut:
    """Put a version back where it was. What it replaces becomes a version in turn."""
    return _shown(root_files.restore(actor, one(actor, tenant.roots.all(), name=name), id))


def _shown(version: Version) -> VersionOut:
    return VersionOut.of(version, path=shown(version.path))


def _page(found: list[root_files.FileEntry] | Listed, paging: Paging, show: Callable[[Any], Output]) -> ListPage[Any]:
    end = paging.cursor + paging.limit
    results = [show(each) for each in found[paging.cursor : end]]
    return ListPage.model_construct(results=results, next=end if end < len(found) else None)
