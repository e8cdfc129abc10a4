from unittest.mock import Mock

import pytest
from django.conf import settings

from tests.support.files import Folder, contents_of, make_files
from tests.support.processes import eventually
from toolhub.kinds.files import quota, versions
from toolhub.services.actors import Actor
from toolhub.services.errors import Conflict, Forbidden, Invalid
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.roots import NewRoot, RootSettings
from toolhub.services.tenants import roots, tenants


def test_nothing_outside_the_root_is_reached_and_no_error_shows_a_server_path(files, folder):
    links = {"out": "../app2", "absolute": folder.parent / "app2/x", "dangling": "../app2/new", "in": folder / "a.txt"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    for path in ("../app2/x", "out/x", "absolute", "dangling", "src/../../app2/x", f"{folder.parent}/app2/x"):
        for message in (files.error("read_file", path=path), files.error("write_file", path=path, content="")):
            assert "outside the root" in message
            assert str(folder.parent) not in message
    (folder / "nowhere").symlink_to("src/new")
    assert "link" in files.error("write_file", path="nowhere", content="")
    assert contents_of(folder.parent / "app2") == {"x": b"outside needle\n"}
    assert "outside" not in files.call("search_in_files", keyword="needle")
    assert files.call("read_file", path="in") == "1: needle (1)"


def test_secrets_are_denied_by_default_by_every_way_in(files, folder):
    secrets = [".env", "src/.ENV.local", "src/id_rsa", "tls.key", ".git/config"]
    make_files(folder, dict.fromkeys(secrets, "secret"))
    (folder / "alias").symlink_to(".env")
    (folder / "repo").symlink_to(".git")
    before = contents_of(folder)
    assert files.call("list_files", include_ignored=True) == "a.txt\nalias\nrepo\nsrc/\nsrc/main.py"
    assert files.call("search_in_files", keyword="secret") == "No matches."
    for path in [*secrets, "alias", "repo/config", ".Env", "．env", "new/.git/hooks/x", "src/../.env"]:
        assert "denied" in files.error("read_file", path=path)
        assert "denied" in files.error("write_file", path=path, content="x")
        assert "denied" in files.error("copy_file", source=path, destination="copy")
        assert "denied" in files.error("copy_file", source="a.txt", destination=path, overwrite=True)
    assert "denied" in files.error("move_file", source=".env", destination="plain")
    assert "denied" in files.error("move_file", source="a.txt", destination="src/.env")
    assert "denied" in files.error("move_file", source="src", destination="other")
    assert "denied" in files.error("delete_file", path="src", recursive=True)
    assert contents_of(folder) == before


def test_a_root_has_its_own_patterns_and_extensions(files_with, folder):
    make_files(folder, {".env.md": "lifted", "docs/private/p.md": "", "docs/open.MD": "", "drafts/private/q.md": ""})
    files = files_with(writable=True, deny=["/docs/private/", "/new/private", "!.env.md"], extensions=["md"])
    assert files.call("list_files", glob="*.*") == ".env.md\ndocs/open.MD\ndrafts/private/q.md"
    assert "only .md" in files.error("read_file", path="a.txt")
    assert "only .md" in files.error("move_file", source="docs/open.MD", destination="run.sh")
    assert "denied" in files.error("move_file", source="docs", destination="public")
    assert "denied" in files.error("copy_file", source="drafts", destination="new")


def test_the_size_limit_and_the_quota_hold(files_with, folder):
    files = files_with(writable=True, max_file_bytes=50, quota_bytes=100)
    assert "size limit" in files.error("write_file", path="new/big", content="x" * 51)
    assert not (folder / "new").exists()
    files.call("write_file", path="one", content="x" * 50)
    assert "quota" in files.error("copy_file", source="one", destination="two")
    assert "quota" in files.error("copy_file", source="src", destination="lib")
    files.call("write_file", path="one", content="")
    files.call("copy_file", source="src", destination="lib")


def test_a_tenant_without_a_writable_root_is_not_shown_the_writing_tools(files_with, platform):
    read_only = files_with()
    shown = read_only.tools()
    roots.update_root(platform, read_only.tenant.roots.get(), RootSettings(writable=True))
    added = eventually(lambda: read_only.tools().keys() - shown.keys())
    assert added == {"write_file", "edit_file", "make_folder", "move_file", "copy_file", "delete_file"}


def test_a_root_above_the_home_folder_does_not_reach_it(make_tenant, connect):
    home = settings.TOOLHUB_HOME
    files = connect(make_tenant(tools=["files/*"], roots={"above": {"path": str(home.parent), "deny": ["!*"]}}))
    assert "denied" in files.error("read_file", path=f"{home.name}/secret_key")
    assert home.name not in files.call("list_files", recursive=False, glob=home.name)


def test_tenants_roots_overlap_only_when_read_only_or_allowed(platform, make_tenant, folder):
    first = make_tenant(roots={"app": {"path": str(folder)}})
    inner = make_tenant(roots={"src": {"path": str(folder / "src")}}).roots.get()
    tenants.delete_tenant(platform, first)
    with pytest.raises(Conflict, match="overlaps"):
        roots.update_root(platform, inner, parse(RootSettings, {"writable": True}))
    with pytest.raises(Conflict, match="overlaps"):
        make_tenant(roots={"all": {"path": str(folder.parent), "writable": True}})
    assert roots.update_root(platform, inner, RootSettings(writable=True, allow_overlap=True)).writable


def test_a_tenants_admin_cannot_get_round_a_limit(platform, make_tenant):
    tenant = make_tenant()
    admin = Actor("ada", platform.origin, tenant_ids=frozenset([tenant.pk]))
    root = roots.update_root(
        platform, roots.create_root(admin, tenant, NewRoot(name="own")), RootSettings(quota_bytes=100)
    )
    assert roots.update_root(admin, root, RootSettings(writable=True)).quota_bytes == 100
    with pytest.raises(Invalid, match="malformed"):
        roots.update_root(admin, root, parse(RootSettings, {"deny": ["[z-a]"]}))
    with pytest.raises(Forbidden):
        roots.update_root(admin, root, parse(RootSettings, {"quota_bytes": None}))
    with pytest.raises(Forbidden):
        roots.create_root(admin, tenant, parse(NewRoot, {"name": "second"}))
    with pytest.raises(Forbidden):
        roots.delete_root(admin, root)


def test_full_width_slashes_and_brackets_in_names_do_not_slip_past_a_pattern(files_with, folder):
    names = ["pay/2026\uff0f01.txt", "\uff3b秘\uff3d plan.txt"]
    make_files(folder, dict.fromkeys(names, "secret"))
    files = files_with(deny=["pay/*", "\uff3b秘\uff3d*"])
    for name in names:
        assert "denied" in files.error("read_file", path=name)
    assert files.call("search_in_files", keyword="secret") == "No matches."


@pytest.mark.parametrize("pattern", ["*.{secret,token}", "config\\keys", "secrets\\"])
def test_a_pattern_that_would_silently_deny_nothing_is_refused(platform, make_tenant, pattern):
    with pytest.raises(Invalid, match=r"pattern for each|between folders"):
        roots.create_root(platform, make_tenant(), parse(NewRoot, {"name": "own", "deny": [pattern]}))


def test_a_folder_is_copied_only_if_all_of_it_fits_the_quota(files_with, folder):
    make_files(folder, {"d/a": "x" * 400, "d/b": "x" * 400})
    files = files_with(writable=True, quota_bytes=2000)
    files.call("copy_file", source="d", destination="e")
    assert "quota" in files.error("copy_file", source="d", destination="f")
    assert (folder / "e/b").exists()
    assert not (folder / "f").exists()


def test_a_removed_managed_root_is_kept_as_long_as_versions_are(platform, make_tenant, monkeypatch):
    root = make_tenant(roots={"own": {}}).roots.get()
    folder, store = root.folder, versions.Versions(root.tenant_id, root.pk).folder
    make_files(folder, {"d/a": "kept"})
    roots.delete_root(platform, root)
    versions.expire_versions()
    assert not folder.exists()
    assert [each.read_text() for each in store.glob("*-removed/d/a")] == ["kept"]
    monkeypatch.setattr(versions, "KEEP_DAYS", 0)
    versions.expire_versions()
    assert not store.exists()


def test_a_quota_is_kept_without_measuring_the_root_for_each_write(folder, monkeypatch):
    monkeypatch.setattr(quota, "_TRUSTED_TIMES", 10**9)
    monkeypatch.setattr(quota, "measure", measure := Mock(wraps=quota.measure))
    root = Folder(folder, quota_bytes=1000)
    for number in range(9):
        root.call("write_file", path=f"d/{number}", content="x" * 100)
    assert measure.call_count == 1
    assert "has 63 left" in root.attempt("write_file", path="more", content="x" * 100)
    (folder / "d/0").unlink()
    root.call("write_file", path="more", content="x" * 100)


def test_what_other_programs_write_comes_to_count_against_a_quota(files_with, folder):
    files = files_with(writable=True, quota_bytes=100_000)
    files.call("write_file", path="one", content="x")
    make_files(folder, {"theirs": "x" * 100_000})
    call = {"name": "write_file", "arguments": {"path": "one", "content": "x", "append": True}}
    eventually(lambda: "quota" in files.result("tools/call", call)["content"][0]["text"])
