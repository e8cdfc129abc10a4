"""The files of a managed root, and the versions that any root keeps."""

import asyncio
import posixpath
from collections.abc import AsyncIterator
from typing import BinaryIO, cast

from django.core.files.uploadedfile import UploadedFile
from django.http import FileResponse, HttpResponse
from django.http.response import HttpResponseBase
from django.template.defaultfilters import filesizeformat
from django.utils.safestring import SafeString

from toolhub.admin.requests import AdminRequest
from toolhub.admin.site import page, url
from toolhub.guards.sandbox.paths import shown
from toolhub.kinds.files.versions import KEEP_DAYS, Version
from toolhub.models import SandboxRoot
from toolhub.services.errors import Invalid
from toolhub.services.tenants import root_files as service
from toolhub.web.forms import post_form
from toolhub.web.parts import (
    badge,
    block,
    button,
    card,
    code,
    columns,
    facts,
    join,
    link,
    note,
    quiet,
    row,
    search,
    table,
    when,
)
from toolhub.wording import counted

_MAX_SHOWN_BYTES = 200_000
_FILE_INPUT = SafeString('<input class="th-input" type="file" name="files" aria-label="Files" multiple required>')
_NAME_INPUT = SafeString('<input class="th-input" name="name" aria-label="Name of the folder" required>')


@page("toolhub/sandboxroot/<int:sandboxroot>/files/", tab="Files", order=10, shown_for=lambda root: not root.path)
def root_files(request: AdminRequest, sandboxroot: SandboxRoot) -> HttpResponse:
    folder = request.http.GET.get("folder", "")
    if request.is_post:
        return request.succeed(_add(request, sandboxroot, folder))
    found, pager = request.paged(service.entries(request.actor, sandboxroot, folder))
    used = service.used_bytes(request.actor, sandboxroot)
    usage = quiet(f"{used / 1e6:,.1f} of {(sandboxroot.as_root().quota_bytes or 0) / 1e6:,.1f} MB used")
    return request.show(
        "Files",
        row(*_trail(sandboxroot, folder), usage),
        table(
            ["Name", ">Size", "Changed", ">"],
            [_entry_row(request, sandboxroot, each) for each in found],
            empty="This folder is empty.",
        ),
        pager,
        columns(
            card(
                "Upload", post_form(request, _FILE_INPUT, submit="Upload"), about="A file of the same name is replaced."
            ),
            card("New folder", post_form(request, _NAME_INPUT, submit="Make folder"), about="It goes in this folder."),
        ),
    )


@page("toolhub/sandboxroot/<int:sandboxroot>/files/download/")
def download_root_file(request: AdminRequest, sandboxroot: SandboxRoot) -> FileResponse:
    path = request.http.GET.get("path", "")
    return _attachment(service.open_file(request.actor, sandboxroot, path), path)


def _attachment(file: BinaryIO, path: str) -> FileResponse:
    """Send a file as an attachment of no known type. A model may have written it, so it must not run as a page."""
    name = posixpath.basename(shown(path))
    response = FileResponse(file, as_attachment=True, filename=name, content_type="application/octet-stream")
    # Under ASGI, Django would first read a plain file whole.
    response.streaming_content = _pieces(file)
    return response


@page("toolhub/sandboxroot/<int:sandboxroot>/files/delete/", post_only=True)
def delete_root_file(request: AdminRequest, sandboxroot: SandboxRoot) -> HttpResponse:
    path = request.http.POST.get("path", "")
    service.delete(request.actor, sandboxroot, path)
    return request.go_back(f"Deleted {path}. It can be restored under Versions.")


@page("toolhub/sandboxroot/<int:sandboxroot>/versions/", tab="Versions", order=20)
def root_versions(request: AdminRequest, sandboxroot: SandboxRoot) -> HttpResponse:
    if folder := request.http.POST.get("folder"):
        restored = service.restore_folder(request.actor, sandboxroot, folder)
        return request.succeed(f"Restored {counted(restored, 'file')} in {folder}")
    if request.is_post:
        version = service.restore(request.actor, sandboxroot, request.http.POST.get("version", ""))
        return request.succeed(f"Restored {shown(version.path)}.")
    text = request.param("q")
    found, pager = request.paged(service.versions(request.actor, sandboxroot, text))
    folders = [
        [code(each), request.post_button("Restore folder", "", style="small", folder=each)]
        for each in service.deleted_folders(request.actor, sandboxroot, found)
    ]
    readable = request.actor.platform or not sandboxroot.path
    rows = [
        [
            code(shown(each.path)),
            badge(each.action, "warning" if each.action == "deleted" else ""),
            when(each.at),
            filesizeformat(each.size),
            row(
                readable and button("View", url("root_version", sandboxroot, version=each.id), style="small"),
                _restorer(request, sandboxroot, each, "small"),
            ),
        ]
        for each in found
    ]
    about = (
        f"Each is a file as it was before a change, kept for up to {KEEP_DAYS} days, while all fit in five times "
        "the quota. Restoring keeps what it replaces."
    )
    empty = "No version matches." if text else "Nothing has been overwritten or deleted."
    listed = table(["File", "Change", "When", ">Size", ">"], rows, empty=empty)
    whole = folders and table(["Folder", ">"], folders, title="Deleted folders")
    return request.show("Versions", note(about), search(text, "Find by path"), whole, listed, pager)


@page("toolhub/sandboxroot/<int:sandboxroot>/versions/view/")
def root_version(request: AdminRequest, sandboxroot: SandboxRoot) -> HttpResponseBase:
    version, file = service.open_version(request.actor, sandboxroot, request.param("version"))
    if request.param("download"):
        return _attachment(file, version.path)
    with file:
        start = file.read(_MAX_SHOWN_BYTES)
    about = facts({"Change": version.action, "When": when(version.at), "Size": filesizeformat(version.size)})
    if b"\0" in start:
        content = quiet("This is not plain text. Download it to see it.")
    else:
        cut = version.size > len(start) and quiet("This is only its beginning. Download it to see the rest.")
        content = join([block(start.decode(errors="replace")), cut])
    actions = [button("Download", request.with_query(download=1)), _restorer(request, sandboxroot, version, "primary")]
    return request.show(shown(version.path), card("", about, content), actions=actions)


def _restorer(request: AdminRequest, root: SandboxRoot, version: Version, style: str) -> SafeString:
    question = f"Restore {shown(version.path)}?"
    return request.post_button("Restore", url("root_versions", root), confirm=question, style=style, version=version.id)


async def _pieces(file: BinaryIO) -> AsyncIterator[bytes]:
    while piece := await asyncio.to_thread(file.read, 2**18):
        yield piece


def _add(request: AdminRequest, root: SandboxRoot, folder: str) -> str:
    if name := request.http.POST.get("name", "").strip():
        service.make_folder(request.actor, root, posixpath.join(folder, name))
        return "Made the folder."
    uploads = cast("list[UploadedFile[bytes]]", request.http.FILES.getlist("files"))
    if not uploads:
        raise Invalid("Choose files to upload, or give a name for a folder.")
    for count, each in enumerate(uploads):
        try:
            service.upload(request.actor, root, posixpath.join(folder, each.name or ""), each.chunks(), each.size or 0)
        except Invalid as error:
            raise Invalid(f"Uploaded {count} of {len(uploads)}, and stopped at {each.name}. {error}") from None
    return f"Uploaded {counted(len(uploads), 'file')}."


def _trail(root: SandboxRoot, folder: str) -> list[object]:
    parts = [each for each in folder.split("/") if each]
    names = enumerate([root.name, *parts])
    return [link(f"{name} /", url("root_files", root, folder="/".join(parts[:depth]))) for depth, name in names]


def _entry_row(request: AdminRequest, root: SandboxRoot, entry: service.FileEntry) -> list[object]:
    name = posixpath.basename(entry.path.removesuffix("/"))
    if entry.size is None:
        cells = [link(f"{name}/", url("root_files", root, folder=entry.path)), ""]
    else:
        cells = [link(name, url("download_root_file", root, path=entry.path)), filesizeformat(entry.size)]
    to = url("delete_root_file", root)
    delete = request.post_button("Delete", to, confirm=f"Delete {entry.path}?", style="small", path=entry.path)
    return [*cells, when(entry.changed_at), delete]
