"""All that a root stores, versions included, stays in proportion to its quota."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from tests.support.files import make_files
from toolhub.kinds.files import quota, versions
from toolhub.kinds.files.space import SPARE_BYTES
from toolhub.services.actors import Actor
from toolhub.services.errors import Forbidden, Invalid
from toolhub.services.inputs.parsing import parse
from toolhub.services.inputs.roots import NewRoot, RootSettings
from toolhub.services.installation import housekeeping
from toolhub.services.tenants import root_files, roots

pytestmark = pytest.mark.once
QUOTA = 100_000
MOST_ENTRIES = (QUOTA + SPARE_BYTES) // 4096


def on_disk(folder):
    """The bytes that `du` would count, or a block for each inode if that is more."""
    return sum(max(4096, each.lstat().st_blocks * 512) for each in [folder, *folder.rglob("*")])


def versions_of(root):
    return versions.Versions(root.tenant_id, root.pk)


def kept(root):
    """What the versions hold, newest first."""
    store = versions_of(root)
    return [(store.folder / each.id).read_text() for each in store.newest_first()]


@pytest.fixture
def limited(make_tenant, connect):
    def limited(quota_bytes=QUOTA):
        files = connect(make_tenant(tools=["files/*"], roots={"own": {"writable": True, "quota_bytes": quota_bytes}}))
        files.root = files.tenant.roots.get()
        return files

    return limited


@pytest.mark.parametrize(("path", "size"), [("f", 1), ("long" * 50, 4097), ("f", 60_000), ("f", QUOTA)])
def test_versions_never_take_over_five_times_the_quota_and_the_oldest_go_first(limited, path, size):
    files, neighbour = limited(), limited()
    for text in ("theirs", "new"):
        neighbour.call("write_file", path="f", content=text)
    texts = [chr(48 + number) * size for number in range(70)]
    for text in texts:
        files.call("write_file", path=path, content=text)
        assert on_disk(versions_of(files.root).folder) <= 5 * QUOTA
    assert on_disk(versions_of(files.root).folder) > 3 * QUOTA
    assert kept(files.root) == texts[-2::-1][: len(kept(files.root))]
    assert kept(neighbour.root) == ["theirs"]


def test_versions_are_bounded_without_a_quota_and_among_writers_to_different_folders(
    platform, make_tenant, folder, monkeypatch
):
    monkeypatch.setattr(versions, "MAX_BYTES", 400_000)
    root = make_tenant(roots={"app": {"path": str(folder), "writable": True}}).roots.get()

    def overwrite(name):
        store = root_files.Store(root.tenant_id, root.as_root())
        for _ in range(30):
            with store.file(f"{name}/f") as place:
                store.put(place, [b"x" * 9000], 9000)

    with ThreadPoolExecutor() as pool:
        list(pool.map(overwrite, "abcd"))
    assert 300_000 < on_disk(versions_of(root).folder) <= 400_000


def test_versions_follow_a_lowered_quota_without_a_write(limited, platform):
    files = limited(10 * QUOTA)
    for number in range(12):
        files.call("write_file", path="f", content=chr(65 + number) * 90_000)
    roots.update_root(platform, files.root, RootSettings(quota_bytes=QUOTA))
    housekeeping.expire_versions()
    assert [each[0] for each in kept(files.root)] == list("KJIHG")


def test_the_oldest_version_can_be_restored_though_that_pushes_it_out(limited, platform):
    files = limited()
    for letter in "abcde":
        files.call("write_file", path="f", content=letter * QUOTA)
    root_files.restore(platform, files.root, list(root_files.versions(platform, files.root))[-1].id)
    assert (files.root.folder / "f").read_text() == "a" * QUOTA


@pytest.mark.parametrize(
    "step",
    [
        lambda n: ("make_folder", {"path": f"d{n}"}),
        lambda n: ("make_folder", {"path": f"d{n}" + "/deep" * 20}),
        lambda n: ("write_file", {"path": f"f{n}", "content": ""}),
        lambda n: ("write_file", {"path": f"d{n}" + "/deep" * 20, "content": "", "append": True}),
        lambda n: ("copy_file", {"source": "0", "destination": f"copy{n}"}),
        lambda n: ("move_file", {"source": f"{n}" + "/deep" * 9 * bool(n), "destination": f"{n + 1}" + "/deep" * 9}),
    ],
)
def test_folders_empty_files_and_links_use_up_the_quota(limited, step):
    files = limited()
    (files.root.folder / "0/empty").mkdir(parents=True)
    (files.root.folder / "0/link").symlink_to("empty")
    for number in range(MOST_ENTRIES):
        name, arguments = step(number)
        if (result := files.result("tools/call", {"name": name, "arguments": arguments})).get("isError"):
            break
    assert "quota" in result["content"][0]["text"]
    assert MOST_ENTRIES - 21 <= len(list(files.root.folder.rglob("*"))) <= MOST_ENTRIES


def test_a_root_that_is_over_its_quota_can_be_read_changed_and_emptied(limited):
    files = limited()
    make_files(files.root.folder, {f"many/{number}": "text" for number in range(300)} | {"big": "x" * 6 * QUOTA})
    assert "quota" in files.error("make_folder", path="more")
    assert "exists already" in files.call("make_folder", path="many")
    assert files.call("read_file", path="many/7") == "1: text"
    files.call("write_file", path="many/7", content="less")
    files.call("move_file", source="many/7", destination="seven")
    assert "are kept" in files.call("delete_file", path="big")
    assert len(kept(files.root)[0]) == 6 * QUOTA
    assert "only some can be restored" in files.call("delete_file", path="many", recursive=True)
    assert on_disk(versions_of(files.root).folder) <= 5 * QUOTA
    files.call("make_folder", path="more")


def test_a_full_root_is_not_measured_again_for_each_write_or_refusal(limited, platform, monkeypatch):
    root = limited().root
    for name in ("_TRUSTED_TIMES", "_TRUSTED_TIMES_TO_REFUSE"):
        monkeypatch.setattr(quota, name, 10**9)
    monkeypatch.setattr(quota, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(quota, "measure", measure := Mock(wraps=quota.measure))
    for _ in range(3):
        root_files.upload(platform, root, "d/f", [b"x" * QUOTA], QUOTA)
        with pytest.raises(Invalid, match="has 0 left"):
            root_files.upload(platform, root, "g", [b"x"], 1)
        root_files.upload(platform, root, "d/f", [b"x"], 1)
        root_files.upload(platform, root, "d/g", [b"x" * (QUOTA - 1)], QUOTA - 1)
        root_files.delete(platform, root, "d")
    assert measure.call_count == 1


def test_a_removed_root_counts_among_a_tenants_roots_while_it_has_versions(platform, make_tenant, monkeypatch):
    monkeypatch.setattr(roots, "MAX_OWN_ROOTS", 2)
    tenant = make_tenant()
    admin = Actor("ada", platform.origin, tenant_ids=frozenset([tenant.pk]))
    for used in (False, False, False, True, True):
        root = roots.create_root(admin, tenant, NewRoot(name="own"))
        if used:
            root_files.upload(admin, root, "f", [b"x"], 1)
            root_files.delete(admin, root, "f")
        store = versions_of(root).folder
        roots.delete_root(admin, root)
        assert os.path.exists(store) == used
    with pytest.raises(Forbidden, match="counting removed ones"):
        roots.create_root(admin, tenant, parse(NewRoot, {"name": "own"}))
    monkeypatch.setattr(versions, "KEEP_DAYS", 0)
    housekeeping.expire_versions()
    roots.create_root(admin, tenant, NewRoot(name="own"))
