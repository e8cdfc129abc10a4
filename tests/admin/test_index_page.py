"""The tab that shows a root's search index."""

import httpx2
import pytest

from tests.support.forms import Filled
from tests.support.processes import eventually
from toolhub.kinds.files.index.building import build
from toolhub.kinds.files.index.location import location_of, remove_indexes


def test_the_page_shows_an_index_s_state_progress_and_size(admin, make_tenant, tmp_path):
    (tmp_path / "a.txt").write_text("some text\n")
    root = make_tenant(roots={"app": {"path": str(tmp_path)}}).roots.get()
    location, pages = location_of(root.tenant_id, root.as_root()), []

    def look(*progress):
        pages.append(admin.get(f"/admin/toolhub/sandboxroot/{root.pk}/index/").text)

    look()
    build(location, look)
    look()
    remove_indexes([location.folder])
    assert "not needed" in pages[0]
    assert "0 of 1 file" in pages[1]
    assert "1 file, 10\xa0bytes of text" in pages[-1]


@pytest.mark.once
def test_the_build_button_builds_the_index(admin, server, make_tenant, tmp_path):
    (tmp_path / "a.txt").write_text("some text\n")
    root = make_tenant(roots={"app": {"path": str(tmp_path)}}).roots.get()
    address = f"/admin/toolhub/sandboxroot/{root.pk}/index/"
    fields = Filled(admin.get(address).text).fields
    httpx2.post(server.url + address, data=fields, cookies={name: each.value for name, each in admin.cookies.items()})
    eventually(lambda: "1 file, 10\xa0bytes of text" in admin.get(address).text)
    remove_indexes([location_of(root.tenant_id, root.as_root()).folder])
