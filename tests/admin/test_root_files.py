import re
import time

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from toolhub.admin.site import url
from toolhub.kinds.files import versions
from toolhub.models import Change
from toolhub.services.inputs.roots import RootSettings
from toolhub.services.tenants import root_files, roots


@pytest.fixture
def root(make_tenant):
    return make_tenant(tools=["files/*"], roots={"own": {"writable": True}}).roots.get()


def test_a_tenants_admin_uploads_browses_and_downloads(log_in, root, connect, download):
    client = log_in(root.tenant)
    client.post(url("root_files", root), {"name": "<b>docs"})
    inside = url("root_files", root, folder="<b>docs")
    client.post(inside, {"files": [SimpleUploadedFile("a.html", b"<script>"), SimpleUploadedFile(".env", b"")]})
    page = client.get(inside).text
    assert "Uploaded 1 of 2" in page
    assert "<b>docs" not in page
    assert connect(root.tenant).call("list_files") == "<b>docs/\n<b>docs/a.html"
    response = download(client, url("download_root_file", root, path="<b>docs/a.html"))
    assert (response.content, response.headers["content-type"]) == (b"<script>", "application/octet-stream")
    # Under ASGI, Django holds any other kind of response whole in memory.
    assert client.get(url("download_root_file", root, path="<b>docs/a.html")).is_async
    assert Change.objects.filter(action="uploaded", tenant=root.tenant).count() == 1


def test_nobody_browses_another_tenants_root_or_the_server(log_in, admin, root, make_tenant, tmp_path):
    other = make_tenant(roots={"host": {"path": str(tmp_path)}})
    for name in ("root_files", "root_versions", "download_root_file"):
        assert log_in(other).get(url(name, root)).status_code == 404
    assert admin.get(url("root_files", other.roots.get())).status_code == 403
    assert admin.get(url("download_root_file", root, path="../../../secret_key")).status_code == 400


def test_what_tools_overwrote_or_deleted_is_restored(log_in, root, connect):
    files, client = connect(root.tenant), log_in(root.tenant)
    files.call("write_file", path="d/f", content="first")
    (root.folder / "d/f").chmod(0o750)
    files.call("edit_file", path="d/f", edits=[{"old_text": "first", "new_text": "second"}])
    files.call("write_file", path="g", content="third")
    files.call("move_file", source="g", destination="d/f", overwrite=True)
    files.call("delete_file", path="d", recursive=True)
    ids = re.findall(r'name="version" value="(.+?)"', client.get(url("root_versions", root)).text)
    for id_, text in zip(ids[::-1], ["first", "second", "third"], strict=True):
        client.post(url("root_versions", root), {"version": id_})
        assert (root.folder / "d/f").read_text() == text
    assert (root.folder / "d/f").stat().st_mode & 0o777 == 0o750
    assert client.post(url("root_versions", root), {"version": "../../../secret_key"}).status_code == 404


def test_versions_expire_by_size_and_by_age(platform, root, monkeypatch):
    for text in (b"1111", b"222", b"33", b""):
        root_files.upload(platform, root, "f", [text], len(text))
    monkeypatch.setattr(versions, "MAX_BYTES", 5)
    versions.expire_versions()
    assert [each.size for each in root_files.versions(platform, root)] == [2, 3]
    later = time.time_ns() + 31 * 86_400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    versions.expire_versions()
    assert not root_files.versions(platform, root)


@pytest.mark.once
def test_a_deleted_folder_is_restored_at_once_and_a_version_is_seen_first(log_in, platform, root, download):
    client, address = log_in(root.tenant), url("root_versions", root)
    for path in ("d/a", "d/e/b", "d/c", "dx/z"):
        root_files.upload(platform, root, path, [b"<old>"], 5)
    root_files.delete(platform, root, "d")
    root_files.delete(platform, root, "dx")
    assert re.findall(r'name="folder" value="(.+?)"', client.get(address).text) == ["d/", "dx/"]
    view = url("root_version", root, version=root_files.versions(platform, root).ids[0])
    assert "&lt;old&gt;" in client.get(view).text
    assert download(client, f"{view}&download=1").content == b"<old>"

    root_files.upload(platform, root, "d/c", [b"newer"], 5)
    assert "Restored 2 files" in client.post(address, {"folder": "d/"}, follow=True).text
    present = {
        str(each.relative_to(root.folder)): each.read_text() for each in root.folder.rglob("*") if each.is_file()
    }
    assert present == {"d/a": "<old>", "d/e/b": "<old>", "d/c": "newer"}


@pytest.mark.once
def test_a_version_shows_nothing_that_its_reader_may_not_see(log_in, admin, platform, root, tmp_path):
    (tmp_path / "outside").write_text("classified")
    (root.folder / "link").symlink_to(tmp_path / "outside")
    root_files.delete(platform, root, "link")
    view = url("root_version", root, version=root_files.versions(platform, root).ids[0])
    page = admin.get(view).text
    assert (f"{tmp_path}/outside" in page, "classified" in page) == (True, False)
    roots.update_root(platform, root, RootSettings(path=str(tmp_path)))
    assert log_in(root.tenant).get(view).status_code == 403
