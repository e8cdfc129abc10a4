import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import stdio
from tests.support.stdio import HANDSHAKE, LineHost, call, line, text
from toolhub.terminal.lines import LineSplitter

pytestmark = pytest.mark.once


@pytest.fixture
def notes(tmp_path):
    (folder := tmp_path / "My notes").mkdir()
    (folder / "a.txt").write_text("first\n")
    return folder


@pytest.mark.anyio
@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_the_official_client_reads_folders_with_no_set_up(fresh, notes, tmp_path, mode, revision):
    (namesake := tmp_path / "other/My notes").mkdir(parents=True)
    (namesake / "a.txt").write_text("second\n")
    async with stdio.official(fresh.environment, "--root", notes, "--root", namesake, mode=mode) as client:
        assert client.protocol_version == revision
        assert not {"write_file", "get_job"} & {tool.name for tool in (await client.list_tools()).tools}
        for root, expected in [(None, "1: first"), ("My-notes-2", "1: second")]:
            assert (await client.call_tool("read_file", {"path": "a.txt", "root": root})).content[0].text == expected
    assert list((tmp_path / "home").iterdir()) == []


def test_the_installation_is_neither_opened_nor_shown(fresh, notes, tmp_path):
    (home := tmp_path / "home").mkdir()
    for name in ("secret_key", "toolhub.sqlite3"):
        (home / name).write_text("hidden")
    requests = call("read_file", 1, path="home/toolhub.sqlite3") + call("search_in_files", 2, keyword="i")
    output = fresh.run("stdio", input=requests, LOCAL_FILE_MCP_BASE_DIR=str(tmp_path)).stdout
    assert "first" in output
    assert "hidden" not in output
    assert {path.name: path.read_text() for path in home.iterdir()} == dict.fromkeys(
        ("secret_key", "toolhub.sqlite3"), "hidden"
    )


def test_bad_lines_get_errors_and_a_host_may_send_much_before_it_reads(fresh, notes):
    bad = [
        "not json\n",
        "\r\n",
        "7\n",
        "[]\n",
        line("nope", id="n"),
        line("notifications/cancelled", {"requestId": []}),
    ]
    calls = [call("hello", number, name="x" * 50) for number in range(1, 3001)]
    with LineHost(fresh.environment, "--root", notes) as host:
        host.send("\ufeff" + line("initialize", HANDSHAKE, "i") + "".join(bad + calls).rstrip())
        host.stdin.close()
        answers = [json.loads(each) for each in host.stdout]
    assert host.returncode == 0
    assert sorted(each["error"]["code"] for each in answers if "error" in each) == [-32700, -32601, -32600, -32600]
    assert {each["id"] for each in answers if "result" in each} == {"i", *range(1, 3001)}


def test_edits_from_two_processes_and_a_server_all_land(installation, make_tenant, connect, notes):
    (path := notes / "a.txt").write_text("".join(f"old {number}.\n" for number in range(60)))
    edits = [[{"old_text": f"old {number}.", "new_text": f"new {number}."}] for number in range(60)]
    served = connect(make_tenant(tools=["files/*"], roots={"notes": {"path": str(notes), "writable": True}}))
    arguments = (installation.environment, "--root", notes, "--writable")
    with LineHost(*arguments) as one, LineHost(*arguments) as other:
        assert [text(host.ask(call("ping"))) for host in (one, other)] == ["pong", "pong"]
        for number in range(0, 60, 3):
            one.send(call("edit_file", path="a.txt", edits=edits[number]))
            other.send(call("edit_file", path="a.txt", edits=edits[number + 1]))
            served.call("edit_file", path="a.txt", edits=edits[number + 2])
            assert not one.read()["result"]["isError"]
            assert not other.read()["result"]["isError"]
    assert path.read_text() == "".join(f"new {number}.\n" for number in range(60))


def test_a_search_reports_progress_and_a_cancelled_one_gets_no_answer(fresh, notes):
    search = {"name": "search_in_files", "arguments": {"keyword": "first"}}
    requests = line("tools/call", search, 1) + line("notifications/cancelled", {"requestId": 1})
    requests += line("tools/call", search | {"_meta": {"progressToken": "p"}}, 2)
    *progress, answer = map(json.loads, fresh.run("stdio", "--root", notes, input=requests).stdout.splitlines())
    assert {each["params"]["progressToken"] for each in progress} == {"p"}
    assert (answer["id"], text(answer)) == (2, "a.txt:1: first")


def test_a_signal_ends_it_cleanly(fresh, notes):
    with LineHost(fresh.environment, "--root", notes, "--writable") as host:
        assert "writable" in text(host.ask(call("get_base_dir")))
        host.terminate()
        assert host.wait(20) == 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ((), "--root DIR"),
        (("--root", ""), "--root DIR"),
        (("--root", "no-such-folder"), "There is no folder"),
        (("--url", "acme"), "whole URL"),
    ],
)
def test_says_what_to_give(fresh, arguments, advice):
    done = fresh.run("stdio", *arguments, check=False, input="")
    assert (done.returncode, done.stdout) == (1, "")
    assert advice in done.stderr


@given(st.lists(st.text("ab", min_size=1, max_size=12)), st.integers(1, 30))
def test_lines_do_not_depend_on_how_the_input_is_cut(sent, size):
    heard, data = [], "\n".join(sent).encode()
    lines = LineSplitter(heard.append, limit=8)
    for start in range(0, len(data), size):
        lines.feed(data[start : start + size])
    lines.feed(b"")
    assert heard == [each.encode() if len(each) <= 8 else None for each in sent]


def test_costly_work_runs_in_a_compute_process(fresh, notes):
    with LineHost(fresh.environment, "--root", notes) as host:
        assert "paths" in text(host.ask(call("read_files", paths=[[number] for number in range(50_000)])))
        assert text(host.ask(call("calculate", expression="+".join(["7^.3"] * 200)))).startswith("358.55")
        children = [each.read_text() for each in Path(f"/proc/{host.pid}/task").glob("*/children")]
        [child] = " ".join(children).split()
        assert "compute.worker" in Path(f"/proc/{child}/cmdline").read_text()
    assert host.returncode == 0
