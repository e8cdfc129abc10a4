import contextlib
import os
import tempfile
import threading
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from toolhub.contracts import Root, ToolError
from toolhub.guards import sandbox

_paths = st.lists(st.sampled_from(["..", ".", "", "a", "b", "l1", "l2", "f", "root", "root2"]), max_size=6).map(
    "/".join
)


def read(folder, path):
    with contextlib.suppress(ToolError), sandbox.open_path(Root(id=1, name="r", path=folder), path) as opened:
        return None if opened.is_folder else os.read(opened.fd, 100)
    return None


@given(st.lists(st.tuples(st.sampled_from(["l1", "l2", "a/l1", "a/b/l2"]), _paths, st.booleans())), st.lists(_paths))
def test_no_path_through_any_links_reads_outside(links, paths):
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        for folder in ("root/a/b", "root/a", "root", "root2", "a", "."):
            (top / folder).mkdir(parents=True, exist_ok=True)
            (top / folder / "f").write_text("inside" if folder.split("/")[0] == "root" else "outside")
        for link, target, absolute in links:
            with contextlib.suppress(FileExistsError):
                (top / "root" / link).symlink_to(f"{top}/{target}" if absolute else target or ".")
        assert read(top / "root", "a/f") == b"inside"
        for path in paths:
            assert {read(top / "root", path), read(top / "root", f"{path}/f")} <= {None, b"inside"}


def test_a_folder_swapped_for_a_link_never_leads_outside(tmp_path):
    for folder, text in (("root/real", "inside"), ("outside", "outside")):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "f").write_text(text)
    root = tmp_path / "root"
    (root / "link").symlink_to(tmp_path / "outside")
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                os.rename(root / name, root / "d")
                os.rename(root / "d", root / name)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        seen = {read(root, "d/f") for _ in range(10_000)}
    finally:
        done.set()
        swapper.join()
    assert seen <= {None, b"inside"}
