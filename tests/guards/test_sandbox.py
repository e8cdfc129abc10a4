import contextlib
import os
import subprocess
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.files import Folder, contents_of, make_files, temporary_folder
from tests.support.processes import program

pytestmark = pytest.mark.once

_names = st.sampled_from(["..", "..", ".", "a", "b", "l1", "l2", "f", "root", "root2", ".env", ".ENV", "new"])
_paths = st.lists(_names, min_size=1, max_size=4).map("/".join)
_links = st.tuples(st.sampled_from(["l1", "l2", "a/l1", "a/b/l2"]), _paths, st.booleans())
_calls = st.one_of(
    st.tuples(st.sampled_from(["read_file", "list_files", "make_folder"]), st.fixed_dictionaries({"path": _paths})),
    st.tuples(st.just("write_file"), st.fixed_dictionaries({"path": _paths, "content": st.just("new")})),
    st.tuples(st.just("delete_file"), st.fixed_dictionaries({"path": _paths, "recursive": st.just(True)})),
    st.tuples(
        st.sampled_from(["move_file", "copy_file"]),
        st.fixed_dictionaries({"source": _paths, "destination": _paths, "overwrite": st.just(True)}),
    ),
)


@settings(max_examples=40)
@given(st.lists(_links, min_size=2), st.lists(_calls, min_size=15, max_size=30))
def test_no_sequence_of_paths_links_and_moves_gets_out_or_reaches_a_denied_file(links, calls):
    with temporary_folder() as top:
        kept = dict.fromkeys(["f", "a/f", "root2/f", "root/.env", "root/a/.env"], b"secret")
        make_files(top, kept | dict.fromkeys(["root/f", "root/a/f", "root/a/b/f"], "inside"))
        for link, target, absolute in links:
            with contextlib.suppress(FileExistsError):
                (top / "root" / link).symlink_to(f"{top}/{target}" if absolute else target)
        root = Folder(top / "root")
        assert root.call("read_file", path="a/f") == "1: inside"
        for tool, arguments in calls:
            answer = root.attempt(tool, **arguments)
            assert "secret" not in answer
            assert str(top) not in answer
        assert root.call("search_in_files", keyword="secret") == "No matches."
        assert {path: (top / path).read_bytes() for path in kept} == kept
        assert {path for path in contents_of(top) if not path.startswith("root/")} == {
            *("f", "a", "a/f", "root", "root2", "root2/f")
        }


def test_a_folder_swapped_for_a_link_never_leads_outside(tmp_path):
    make_files(tmp_path, {"root/real/f": "inside", "outside/f": "outside"})
    root = Folder(tmp_path / "root")
    (root.path / "link").symlink_to(tmp_path / "outside")
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                os.rename(root.path / name, root.path / "d")
                os.rename(root.path / "d", root.path / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        seen = set()
        for _ in range(150):
            seen.add(root.attempt("read_file", path="d/f"))
            seen.add(root.attempt("search_in_files", keyword="side"))
            root.attempt("edit_file", path="d/f", edits=[{"old_text": "outside", "new_text": "changed"}])
    finally:
        done.set()
        swapper.join()
    assert not any("1: outside" in answer for answer in seen)
    assert any("1: inside" in answer for answer in seen)
    assert contents_of(tmp_path / "outside") == {"f": b"outside"}


def test_a_link_put_in_the_way_to_a_root_is_not_followed(tmp_path):
    make_files(tmp_path, {"outer/inner/f": "inside", "elsewhere/inner/f": "outside"})
    root = Folder(tmp_path / "outer/inner")
    (tmp_path / "outer").rename(tmp_path / "gone")
    (tmp_path / "outer").symlink_to(tmp_path / "elsewhere")
    assert "cannot be opened" in root.attempt("read_file", path="f")


def test_a_database_outside_the_home_folder_is_out_of_reach(tmp_path, settings, monkeypatch):
    make_files(tmp_path, {"data/hub[1].db": "secret", "data/hub[1].db-wal": "secret", "data/other.db": "x"})
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "data/hub[1].db"}
    monkeypatch.setitem(settings.DATABASES, "default", database)
    root = Folder(tmp_path, deny=("!*",))
    assert root.call("list_files") == "data/\ndata/other.db"
    assert "denied" in root.attempt("read_file", path="data/hub[1].db-wal")
    assert "denied" in root.attempt("move_file", source="data", destination="moved")


_segments = st.sampled_from(["a", "b", "*", "**", "*.o", "x.?", "[ab]", "[!a]", "a*"])
_patterns = st.builds(
    lambda negated, start, segments, end: negated + start + "/".join(segments) + end,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(_segments, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


@settings(max_examples=60)
@given(st.lists(_patterns, max_size=4), st.lists(_patterns, max_size=3))
def test_listing_leaves_out_what_git_ignores(outer, inner):
    git = program("git", "Install git.")
    with temporary_folder() as top:
        subprocess.run([git, "init", "-q", "--template=", top], check=True)
        paths = [f"{folder}{name}" for folder in ("", "a/", "a/a/", "a/b/", "b/a/") for name in ("x.o", "x.c", "ab")]
        make_files(top, dict.fromkeys(paths, "") | {".gitignore": "\n".join(outer), "a/.gitignore": "\r\n".join(inner)})
        command = [git, "ls-files", "--others", "--exclude-per-directory=.gitignore"]
        expected = subprocess.run(command, cwd=top, capture_output=True, text=True, check=True).stdout.split()
        listed = Folder(top).call("list_files").splitlines()
        assert [line for line in listed if not line.endswith("/") and " " not in line] == expected


@pytest.mark.parametrize("path", ["d/\udc8eenv", "\ud800", "a\0"])
def test_a_path_that_is_not_unicode_gets_an_error_that_is(tmp_path, path):
    assert Folder(tmp_path).attempt("read_file", path=path).isprintable()
