"""An index comes, mends and goes by itself."""

import os
import resource
import shutil

import httpx2
import pytest

from tests.support.files import make_files
from tests.support.processes import eventually
from toolhub.kinds.files.index.catalog import postings_files
from toolhub.kinds.files.index.location import LARGE_FILES
from toolhub.models import Job
from toolhub.services.errors import Conflict
from toolhub.services.inputs.roots import RootSettings
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import keys, roots
from toolhub.services.tenants.indexes import index_status, tend_indexes, update_index


@pytest.fixture
def large(rooted, folder):
    make_files(folder, {f"many/{number}.txt": f"number {number}\n" for number in range(LARGE_FILES)})
    return rooted()


def searches_as_jobs(root):
    return Job.objects.filter(tenant=root.host.tenant, tool__contains="search").count()


def test_a_large_root_is_indexed_by_a_job_and_then_searched_in_the_request(large, folder, platform, server):
    token = keys.create_key(platform, large.host.tenant, NewKey(), provisioning=True).token
    url = f"{server.url}/api/v1/tenants/{large.host.tenant.slug}/roots/app/index/"

    def status():
        return httpx2.get(url, headers={"Authorization": f"Bearer {token}"}).json()

    assert status()["state"] == "missing"
    large.search("number 77")
    large.wait()
    assert eventually(lambda: status()["files"]) == LARGE_FILES + 2
    jobs = searches_as_jobs(large)
    assert large.search("number 1234") == "many/1234.txt:1: number 1234"
    assert searches_as_jobs(large) == jobs > 0

    make_files(folder, {f"more/{number}.txt": "later\n" for number in range(250)})
    large.search("later")
    eventually(lambda: large.candidates("absent") == [], 60)


@pytest.mark.once
def test_a_large_root_in_which_a_file_is_held_open_is_watched(large, folder):
    with (folder / "a.txt").open("a"):
        large.build()
        assert large.candidates("absent") == []


@pytest.mark.once
def test_the_command_builds_and_a_damaged_index_is_built_again(large, installation):
    done = installation.run("index", large.host.tenant.slug)
    assert "app: ready. 2,002 files" in done.stdout
    assert "2002/2002" in done.stderr
    large.wait()
    largest = max(postings_files(large.location.current), key=os.path.getsize)
    largest.write_bytes(bytes(largest.stat().st_size))
    assert large.search("number 1234") == "many/1234.txt:1: number 1234"
    large.wait()
    assert "many/1234.txt" in large.candidates("number 1234")


@pytest.mark.once
def test_a_build_without_room_says_so_and_leaves_nothing(large, platform):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(Conflict, match=r"Cannot write the index .*too large"):
            update_index(platform, large.root, lambda done, total: None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(large.location.folder) == ["build.lock"]


def test_a_small_root_gets_no_index(rooted, installation):
    root = rooted()
    root.search("needle")
    assert "app: not needed" in installation.run("index", root.host.tenant.slug).stdout
    assert not root.location.folder.exists()


def test_new_deny_patterns_hold_at_once_and_the_old_index_goes(indexed, folder, platform):
    make_files(folder, {".env": "hunter2secret", "notes/plan.txt": "merger talks"})
    root = indexed()
    assert root.candidates("hunter2secret") == []
    stored = b"".join(each.read_bytes() for each in root.location.current.iterdir())
    assert not any(word in stored for word in (b"hunter2", b"merger", b"plan.txt"))
    roots.update_root(platform, root.root, RootSettings(deny=["notes/"]))
    eventually(lambda: root.host.call("search_in_files", keyword="merger") == "No matches.", 1)
    assert not root.location.folder.exists()


def test_the_index_goes_with_its_root(indexed, folder, platform):
    root = indexed()
    tend_indexes()
    assert index_status(platform, root.root).state == "ready"
    shutil.rmtree(folder)
    assert "cannot be opened" in root.host.error("search_in_files", keyword="needle")
    roots.delete_root(platform, root.root)
    tend_indexes()
    assert not root.location.folder.parent.exists()
