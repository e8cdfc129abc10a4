"""One tenant's slow file work holds up neither another tenant nor its own plain reads."""

import asyncio
import contextlib
import fcntl
import os
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.support.files import Folder
from tests.support.processes import eventually
from toolhub.contracts import ToolError
from toolhub.guards.fairness.threads import FairExecutor, current_tenant, using
from toolhub.kinds.files import documents
from toolhub.kinds.files.index import processes
from toolhub.kinds.files.index.location import Location
from toolhub.kinds.files.text_cache import TextCache
from toolhub.kinds.files.tools import tools

pytestmark = [pytest.mark.anyio, pytest.mark.once]

#: It stands in for the extractor. It says who it is, and never ends for a file that holds "slow".
_EXTRACTOR = """
import os, pathlib, sys, time
pathlib.Path(__file__).with_name(f"{os.getpid()}.pid").touch()
text = sys.stdin.read()
time.sleep(60 * (text == "slow"))
print(text)
"""


@pytest.fixture
def children(tmp_path, monkeypatch):
    """Return the ids of the extractors that have been started and still run."""
    (tmp_path / "extractor.py").write_text(_EXTRACTOR)
    monkeypatch.setattr(documents, "_EXTRACTOR", str(tmp_path / "extractor.py"))

    def is_running(pid):
        with contextlib.suppress(ProcessLookupError):
            return os.kill(pid, 0) is None

    return lambda: [each.stem for each in tmp_path.glob("*.pid") if is_running(int(each.stem))]


@pytest.fixture
async def start(folder):
    """Starts a tenant's call on threads like the hub's."""
    asyncio.get_running_loop().set_default_executor(FairExecutor("test", threads=64, share=4))
    calls = []

    def start(tenant, tool, **arguments):
        with using(current_tenant, tenant):
            calls.append(asyncio.create_task(tools.functions[tool](Folder(folder).context, **arguments)))
        return calls[-1]

    yield start
    for each in calls:
        each.cancel()
    await asyncio.gather(*calls, return_exceptions=True)


async def until(check):
    await asyncio.to_thread(eventually, check, 30)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {"path": "slow.pdf"}),
        ("read_file", {"path": "link.txt"}),
        ("read_files", {"paths": ["a.txt", "slow.pdf"]}),
        ("search_in_files", {"keyword": "x", "path": "slow.pdf"}),
    ],
)
async def test_a_backlog_of_documents_holds_up_nobody_and_ends_when_cancelled(start, children, folder, tool, arguments):
    (folder / "slow.pdf").write_text("slow")
    (folder / "link.txt").symlink_to("slow.pdf")
    (folder / "quick.pdf").write_text("quick")
    backlog = [start(1, tool, **arguments) for _ in range(80)]
    await until(lambda: len(children()) == documents.TENANT_CHILDREN)

    assert await asyncio.wait_for(start(1, "read_file", path="a.txt"), 30) == "1: needle (1)"
    assert await asyncio.wait_for(start(2, "read_file", path="quick.pdf"), 30) == "1: quick"
    assert len(children()) == documents.TENANT_CHILDREN
    assert not any(each.done() for each in backlog)

    for each in backlog:
        each.cancel()
    await until(lambda: not children())
    assert await asyncio.wait_for(start(1, "read_file", path="quick.pdf"), 30) == "1: quick"


async def test_writes_that_wait_for_a_lock_hold_up_no_read(start, folder):
    fd = os.open(folder, os.O_RDONLY)
    fcntl.flock(fd, fcntl.LOCK_EX)
    try:
        writes = [start(1, "write_file", path=f"new{number}", content="x") for number in range(8)]
        assert await start(1, "read_file", path="a.txt") == "1: needle (1)"
        assert not any(each.done() for each in writes)
    finally:
        os.close(fd)
    await asyncio.gather(*writes)


def test_a_tenant_neither_sees_nor_evicts_anothers_cached_text():
    cache = TextCache(1_000_000)
    cache.put(1, (0,), b"mine")
    assert cache.get(2, (0,)) is None
    for number in range(100):
        cache.put(2, (number,), bytes(100_000))
    assert cache.get(1, (0,)) == b"mine"
    assert [number for number in range(100) if cache.get(2, (number,))] == list(range(91, 100))


def test_a_tenant_with_every_watcher_gives_way_until_the_shares_are_even(monkeypatch):
    started = []

    def start(role, location):
        started.append((location.folder.parts[1], Mock(poll=lambda: None)))
        return started[-1][1]

    monkeypatch.setattr(processes, "start", start)
    monkeypatch.setattr(processes, "_watchers", {})
    monkeypatch.setattr(Location, "is_locked", lambda self, name: False)
    for tenant in "121":
        for root in range(10):
            processes.start_watcher(Location(Mock(), Path(f"/{tenant}/{root}/terms")))
    assert [tenant for tenant, child in started if not child.kill.called] == list("11112222")


@pytest.mark.parametrize(
    "arguments",
    [
        {"keyword": "a{0,1000}" * 100},
        {"keyword": "a{0,1000}" * 10},
        {"keyword": r"\pL{400}"},
        {"keyword": r"\PL" * 333},
        {"keyword": "a", "glob": "{a,b,c,d,e,f,g,h,i,j}" * 2 + "*?" * 200},
    ],
)
async def test_a_pattern_that_would_be_slow_to_compile_is_refused(start, arguments):
    with pytest.raises(ToolError, match="fewer"):
        await start(1, "search_in_files", regex=True, **arguments)


@pytest.mark.parametrize("keyword", [r"[\pL\pN]{3,30} ", r"^.{0,1000}\(1", r"\p{Latin}+ \PL", r"\\pL|needle"])
async def test_a_large_but_ordinary_expression_is_searched(start, keyword):
    assert await start(1, "search_in_files", keyword=keyword, regex=True, path="a.txt") == "a.txt:1: needle (1)"
