import errno
import os
import resource
import signal
import stat
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clients import Endpoint
from tests.support.files import Folder, contents_of, make_files
from toolhub.guards.sandbox import drafts
from toolhub.guards.sandbox.paths import Place
from toolhub.kinds.files.versions import Versions

pytestmark = pytest.mark.once


def edit(old, new, **more):
    return {"old_text": old, "new_text": new, **more}


def test_writing_makes_folders_and_lands_text_as_given(files, folder):
    assert files.call("write_file", path="new/deep/b.txt", content="a\r\nb\n") == "Created new/deep/b.txt (5 bytes)."
    files.call("edit_file", path="new/deep/b.txt", edits=[edit("b", r"$$5 $& \1")])
    assert contents_of(folder / "new") == {"deep": False, "deep/b.txt": b"a\r\n$$5 $& \\1\n"}


def test_an_edit_shows_a_diff_and_a_dry_run_writes_nothing(files, folder):
    answer = files.call("edit_file", path="src/main.py", edits=[edit("Needle", "Pin")], dry_run=True)
    assert answer.splitlines()[1:] == ["@@ -1,2 +1,2 @@", " import os", "-print('Needle')", "+print('Pin')"]
    assert "Needle" in (folder / "src/main.py").read_text()


def test_edits_are_all_or_none_and_must_be_unambiguous(files, folder):
    make_files(folder, {"f": "one\ntwo\naaa\ntwo\n"})
    assert "2 times, at lines 2, 4" in files.error("edit_file", path="f", edits=[edit("one", "1"), edit("two", "2")])
    assert "2 times" in files.error("edit_file", path="f", edits=[edit("aa", "b")])
    assert "empty" in files.error("edit_file", path="f", edits=[edit("", "b")])
    assert "line 1" in files.error("edit_file", path="f", edits=[edit("  one", "b")])
    assert (folder / "f").read_text() == "one\ntwo\naaa\ntwo\n"
    files.call("edit_file", path="f", edits=[edit("one", "two"), edit("two", "2", replace_all=True)])
    assert (folder / "f").read_text() == "2\n2\naaa\n2\n"


def test_a_file_keeps_its_encoding_and_line_ends(files, folder):
    for encoding in ("gbk", "utf-16", "utf-8-sig"):
        make_files(folder, {"f": "你好世界\r\n测试\r\n文件\nend\r\n".encode(encoding)})
        files.call("edit_file", path="f", edits=[edit("世界\n测试", "朋友\n们")])
        files.call("write_file", path="f", content="再见\n", append=True)
        assert (folder / "f").read_bytes() == "你好朋友\r\n们\r\n文件\nend\r\n再见\r\n".encode(encoding)
        files.call("write_file", path="f", content="新的\n")
        assert (folder / "f").read_bytes() == "新的\r\n".encode(encoding)


def test_text_that_the_encoding_cannot_hold_is_refused(files, folder):
    make_files(folder, {"f": "这是一个测试文件".encode("gbk")})
    assert "gbk, cannot hold '😀'" in files.error("edit_file", path="f", edits=[edit("测试", "😀")])
    assert "cannot hold" in files.error("write_file", path="f", content="😀", append=True)
    assert (folder / "f").read_bytes() == "这是一个测试文件".encode("gbk")


def test_an_edit_keeps_mode_owner_and_links(files, folder):
    script = folder / ("n" * 240)
    script.write_text("echo a\n")
    script.chmod(0o755)
    owner = (12, 34) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(script, *owner)
    (folder / "link").symlink_to(script.name)
    files.call("edit_file", path="link", edits=[edit("a", "b")])
    status = script.stat()
    assert (script.read_text(), status.st_mode & 0o777, status.st_uid, status.st_gid) == ("echo b\n", 0o755, *owner)
    assert (folder / "link").is_symlink()
    script.chmod(0o444)
    assert "read-only" in files.error("write_file", path="link", content="")


@pytest.mark.once
def test_edits_from_two_processes_all_land(files, folder, installation):
    second = Endpoint(f"{installation.serve().url}/t/{files.tenant.slug}/mcp", files.token)
    make_files(folder, {"f": "".join(f"<{number}>\n" for number in range(40))})
    with ThreadPoolExecutor(8) as pool:
        calls = [
            pool.submit((files, second)[number % 2].call, "edit_file", path="f", edits=[edit(f"<{number}>", "done")])
            for number in range(40)
        ]
    assert all(call.result() for call in calls)
    assert (folder / "f").read_text() == "done\n" * 40


def test_a_write_that_the_disk_refuses_leaves_the_old_file(folder):
    before, limits = contents_of(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, limits[1]))
    try:
        answer = Folder(folder).attempt("write_file", path="a.txt", content="x" * 6_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in answer
    assert contents_of(folder) == before


@pytest.mark.once
def test_a_kill_in_mid_write_leaves_the_old_file_and_no_lock(files, folder):
    script = """
import os, pathlib, sys
from toolhub.contracts import Root
from toolhub.kinds.files.storing import Store
def pieces():
    yield b"x" * 100_000
    os.kill(os.getpid(), 9)
store = Store(0, Root(id=0, name="r", path=pathlib.Path(sys.argv[1])))
with store.file("a.txt") as place:
    store.put(place, pieces(), 200_000)
"""
    before = contents_of(folder)
    variables = os.environ | {
        "TOOLHUB_HOME": str(folder.parent / "home"),
        "DJANGO_SETTINGS_MODULE": "toolhub_site.settings",
    }
    assert subprocess.run([sys.executable, "-c", script, folder], env=variables).returncode == -signal.SIGKILL
    assert files.call("read_file", path="a.txt") == "1: needle (1)"
    assert files.call("list_files") == "a.txt\nsrc/\nsrc/main.py"
    files.call("write_file", path="a.txt", content="needle (1)\n")
    assert contents_of(folder) == before


def test_a_move_replaces_only_when_asked_and_moves_a_link_itself(files, folder):
    (folder / "link").symlink_to("a.txt")
    files.call("move_file", source="link", destination="renamed")
    assert os.readlink(folder / "renamed") == "a.txt"
    assert "overwrite" in files.error("move_file", source="a.txt", destination="src/main.py")
    assert "'src/a.txt'" in files.error("move_file", source="a.txt", destination="src", overwrite=True)
    assert "inside it" in files.error("move_file", source="src", destination="src/in")
    files.call("move_file", source="a.txt", destination="src/main.py", overwrite=True)
    files.call("move_file", source="src", destination="new/lib")
    assert contents_of(folder / "new") == {"lib": False, "lib/main.py": b"needle (1)\n"}


def test_folders_are_made_copied_and_deleted(files, folder):
    files.call("make_folder", path="src/x/y")
    assert "already" in files.call("make_folder", path="src/x/y")
    (folder / "src/link").symlink_to("main.py")
    files.call("copy_file", source="src", destination="copy")
    assert contents_of(folder / "copy") == contents_of(folder / "src")
    assert "recursive" in files.error("delete_file", path="copy")
    assert "root itself" in files.error("delete_file", path=".", recursive=True)
    files.call("delete_file", path="copy", recursive=True)
    files.call("delete_file", path="src/link")
    assert files.call("list_files") == "a.txt\nsrc/\nsrc/main.py\nsrc/x/\nsrc/x/y/"


def test_progress_bars_in_a_log_do_not_make_cr_its_line_end(files, folder):
    make_files(folder, {"log": "1%\r2%\r3%\rdone\n"})
    files.call("write_file", path="log", content="next\n", append=True)
    assert (folder / "log").read_bytes() == b"1%\r2%\r3%\rdone\nnext\n"


def test_a_new_name_replaces_only_a_file_whose_name_looks_the_same(files, folder):
    make_files(folder, {"x2.txt": "old", "e\u0301.txt": "old"})
    assert "Created" in files.call("write_file", path="x².txt", content="new")
    assert "Replaced" in files.call("write_file", path="é.txt", content="new")
    assert [(folder / name).read_text() for name in ("x2.txt", "e\u0301.txt")] == ["old", "new"]


@pytest.mark.skipif(sys.platform != "linux", reason="Access lists are extended attributes on Linux.")
def test_a_write_does_not_open_a_file_to_the_folders_access_list(files, folder):
    owner, user, group, mask, others = 1, 2, 4, 16, 32
    entries = b"".join(struct.pack("<HHI", tag, 6, 4242) for tag in (owner, user, group, mask, others))
    os.setxattr(folder, "system.posix_acl_default", struct.pack("<I", 2) + entries)
    files.call("write_file", path="a.txt", content="new")
    assert "system.posix_acl_access" not in os.listxattr(folder / "a.txt")


@pytest.mark.skipif(sys.platform != "linux", reason="Access lists are extended attributes on Linux.")
def test_a_write_that_has_no_room_for_the_files_attributes_changes_nothing(folder, monkeypatch):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    os.setxattr(folder / "a.txt", "user.origin", b"here")
    before = contents_of(folder)
    monkeypatch.setattr(os, "setxattr", no_room)
    assert "No space" in Folder(folder).attempt("write_file", path="a.txt", content="new")
    assert contents_of(folder) == before


def test_a_new_folders_name_is_seen_onto_the_disk(folder, monkeypatch):
    synced = []
    monkeypatch.setattr(drafts, "sync", lambda fd: synced.append(os.fstat(fd).st_ino))
    Folder(folder).call("make_folder", path="new")
    assert synced == [folder.stat().st_ino]


def test_a_folder_of_thousands_of_files_is_copied_and_deleted_with_each_kept(files, folder):
    make_files(folder, {f"many/{number % 7}/{number}": str(number) for number in range(2100)})
    (folder / "many/3").chmod(0o700)
    assert "2,107 items" in files.call("copy_file", source="many", destination="copy")
    assert contents_of(folder / "copy") == contents_of(folder / "many")
    assert (folder / "copy/3").stat().st_mode & 0o777 == 0o700
    # A file with a second name is kept as a copy, as are those on another disk than the home folder.
    os.link(folder / "copy/0/0", folder / "second name")
    files.call("delete_file", path="copy", recursive=True)
    store = Versions(files.tenant.pk, files.tenant.roots.get().pk)
    kept = {each.path: (store.folder / each.id).read_text() for each in store.newest_first()}
    assert kept == {f"copy/{number % 7}/{number}": str(number) for number in range(2100)}
    assert not (folder / "copy").exists()


def test_a_long_text_that_repeats_itself_is_found_ambiguous_quickly(files, folder):
    make_files(folder, {"f": "a" * 1_900_000})
    assert "2 times" in files.error("edit_file", path="f", edits=[edit("a" * 1_000_000, "b")])


def test_a_write_works_where_folders_cannot_be_synced(folder, monkeypatch):
    def fsync(fd):
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    assert "Created" in Folder(folder).call("write_file", path="new/f", content="x")


@pytest.fixture(params=["by a rename", "by a link"])
def either_way(request, monkeypatch):
    """Not every system has a rename that refuses a name which is taken."""
    if request.param == "by a link":
        monkeypatch.setattr(drafts, "_renameat2", None, raising=False)


@pytest.mark.parametrize("tool", ["move_file", "copy_file"])
def test_a_file_that_another_program_makes_at_the_last_moment_stays(folder, monkeypatch, either_way, tool):
    refresh, looks = Place.refresh, []

    def look_and_be_overtaken(place):
        refresh(place)
        looks.append(place.name)
        # A copy looks once more, when its draft is written.
        if looks.count("new.txt") == (1 if tool == "move_file" else 2):
            (folder / "new.txt").write_text("theirs")

    before = contents_of(folder)
    monkeypatch.setattr(Place, "refresh", look_and_be_overtaken)
    assert "Another program" in Folder(folder).attempt(tool, source="a.txt", destination="new.txt")
    assert contents_of(folder) == before | {"new.txt": b"theirs"}


def test_files_links_and_folders_move_to_a_free_name(folder, either_way):
    (folder / "link").symlink_to("a.txt")
    for name in ("link", "a.txt", "src"):
        Folder(folder).call("move_file", source=name, destination=f"moved/{name}")
    assert os.listdir(folder) == ["moved"]
    assert os.readlink(folder / "moved/link") == "a.txt"
    assert (folder / "moved/a.txt").stat().st_nlink == 1
    assert (folder / "moved/src/main.py").exists()
