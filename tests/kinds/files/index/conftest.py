import pytest

from tests.support.files import Folder
from tests.support.processes import eventually
from toolhub.kinds.files.index.building import build
from toolhub.kinds.files.index.location import location_of, obstacle, remove_indexes
from toolhub.kinds.files.index.messages import IndexQuery
from toolhub.kinds.files.index.narrowing import ask


class Indexed:
    """A tenant's root on the shared server, and the same folder without an index."""

    def __init__(self, host, folder, settings):
        self.host, self.folder = host, folder
        self.root = host.tenant.roots.get()
        self.location = location_of(host.tenant.pk, self.root.as_root())
        self.plain = Folder(folder, **settings)

    def build(self):
        build(self.location)
        self.wait()

    def wait(self):
        """Until the server's watcher answers."""
        eventually(lambda: self.host.call("search_in_files", keyword="go") and self.candidates("xyz") is not None, 60)

    def candidates(self, keyword, regex=False):
        answer = self.answer(keyword, regex)
        return (
            None if not answer or answer.runs is None else [at + name for at, run in answer.runs for name in run or ()]
        )

    def answer(self, keyword, regex=False):
        return ask(self.location, IndexQuery("", self.folder.stat().st_ino, "", False, keyword, regex))

    def same(self, tool, **arguments):
        """The server's answer, which must be that of a scan."""
        answer = self.host.result("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"]
        assert answer == self.plain.attempt(tool, **arguments), arguments
        return answer

    def search(self, keyword, **arguments):
        return self.same("search_in_files", keyword=keyword, **arguments)


@pytest.fixture
def rooted(files_with, folder):
    """Makes a tenant on `folder`, whose index is not built yet."""
    made = []

    def rooted(**settings):
        made.append(Indexed(files_with(**settings), folder, settings))
        if reason := obstacle(made[-1].location.root):
            pytest.skip(reason)
        return made[-1]

    yield rooted
    remove_indexes(each.location.folder for each in made)


@pytest.fixture
def indexed(rooted, folder):
    """Makes a tenant on `folder` and indexes it, however small it is."""

    def indexed(**settings):
        # A root that is mostly unindexed is scanned.
        (folder / "filler").mkdir()
        for number in range(300):
            (folder / f"filler/{number}.txt").write_text(f"filler {number}\n")
        root = rooted(**settings)
        root.build()
        return root

    return indexed
