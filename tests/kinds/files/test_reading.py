import os

import pytest
from django.conf import settings


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app/src").mkdir(parents=True)
    (tmp_path / "app/src/main.py").write_text("import os\nprint('Needle')\n")
    (tmp_path / "app/a.txt").write_text("needle (1)\n")
    (tmp_path / "app2").mkdir()
    (tmp_path / "app2/x").write_text("outside needle\n")
    return tmp_path / "app"


@pytest.fixture
def files(make_tenant, connect, folder):
    return connect(make_tenant(tools=["files/*"], roots={"app": {"path": str(folder)}, "scratch": {"writable": True}}))


def test_the_roots_are_named_without_their_paths(files):
    assert files.call("get_base_dir") == "app: read-only (default)\nscratch: writable"
    assert "The roots are: app, scratch" in files.error("list_files", root="other")


def test_listing_is_recursive_sorted_and_bounded(files, folder):
    assert files.call("list_files") == "a.txt\nsrc/\nsrc/main.py"
    assert files.call("list_files", recursive=False) == "a.txt\nsrc/"
    for number in range(300):
        (folder / f"f{number:03}").touch()
    *entries, note = files.call("list_files").splitlines()
    assert len(entries) == 200
    assert "max_results" in note


def test_reading_numbers_lines_and_says_how_to_go_on(files, folder):
    (folder / "long.txt").write_text("".join(f"line {number}\n" for number in range(1, 251)))
    *lines, note = files.call("read_file", path="long.txt").splitlines()
    assert (lines[0], lines[-1]) == ("1: line 1", "200: line 200")
    assert "start_line=201" in note
    assert files.call("read_file", path="long.txt", start_line=250) == "250: line 250"
    assert "250 lines" in files.error("read_file", path="long.txt", start_line=251)


def test_search_is_literal_and_ignores_case(files):
    assert files.call("search_in_files", keyword="needle") == "a.txt:1: needle (1)\nsrc/main.py:2: print('Needle')"
    assert files.call("search_in_files", keyword="Needle", case_sensitive=True) == "src/main.py:2: print('Needle')"
    assert files.call("search_in_files", keyword="e (") == "a.txt:1: needle (1)"
    assert "max_hits" in files.call("search_in_files", keyword="needle", max_hits=1)


def test_nothing_outside_the_root_is_reached_and_no_error_shows_a_server_path(files, folder):
    (folder / "out").symlink_to("../app2")
    (folder / "absolute").symlink_to(folder.parent / "app2/x")
    (folder / "in").symlink_to(folder / "a.txt")
    for path in ("../app2/x", "out/x", "absolute", "src/../../app2/x", "/etc/hostname"):
        message = files.error("read_file", path=path)
        assert "outside the root" in message
        assert str(folder) not in message
    assert "outside" not in files.call("search_in_files", keyword="needle")
    assert files.call("read_file", path="in") == "1: needle (1)"


def test_a_fifo_does_not_hang(files, folder):
    os.mkfifo(folder / "pipe")
    assert "regular file" in files.error("read_file", path="pipe")
    assert "pipe" not in files.call("search_in_files", keyword="needle")


def test_a_root_above_the_home_folder_does_not_reach_it(make_tenant, connect):
    home = settings.TOOLHUB_HOME
    files = connect(make_tenant(tools=["files/*"], roots={"above": {"path": str(home.parent)}}))
    assert "does not exist" in files.error("read_file", path=f"{home.name}/secret_key")
