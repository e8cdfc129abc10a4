import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhub.models import ChangeOrigin, Source
from toolhub.services.actors import Actor
from toolhub.services.errors import Invalid
from toolhub.services.sources.host_files import reading
from toolhub.services.sources.host_files.importing import import_servers
from toolhub.services.sources.host_files.variables import ImportContext

pytestmark = pytest.mark.once

MEMORY = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}
TOKEN = "ghp_" + "a1" * 18


@pytest.fixture
def preview(platform):
    """The outcomes of a dry run, by name."""

    def preview(text, *, file=None, actor=platform, variables=None, **options):
        text = text if isinstance(text, str) else json.dumps({"mcpServers": text})
        origin = ImportContext(file=file, variables=variables or {})
        return {each.name: each for each in import_servers(actor, text, origin, dry_run=True, **options)}

    return preview


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"mcpServers": {"memory": MEMORY}, "globalShortcut": ""}),
        json.dumps({"mcp": {"servers": {"memory": MEMORY | {"type": "stdio"}}}, "editor.tabSize": 2}),
        f'\ufeff// mine\r\n{{"servers": {{\xa0"memory": {json.dumps(MEMORY)}, /* "old": {{}} */ }},}}',
        f'```json\n"mcpServers": {{"memory": {json.dumps(MEMORY)}}}\n```',
        f'"memory": {json.dumps(MEMORY)},',
        f'model = "x"\n[mcp_servers.memory]\ncommand = "npx"\nargs = {json.dumps(MEMORY["args"])}',
        f'[mcp_servers.memory]\n\xa0command\xa0=\xa0"npx"\nargs = {json.dumps(MEMORY["args"])}',
    ],
)
def test_files_and_pieces_of_them_give_the_same_source(text):
    assert {name: each["args"] for name, each in reading.read(text).servers.items()} == {"memory": MEMORY["args"]}


@given(st.lists(st.text(st.sampled_from('/*,}]"\\ a\n\xa0`'))))
def test_text_that_looks_like_a_comment_is_kept(args):
    servers = {"a": {"command": "x", "args": args}}
    assert reading.read(json.dumps({"servers": servers}, ensure_ascii=False, indent=1)).servers == servers


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n/* a\nb */\n"a": {"command": "x"} "b": 1}', "line 4"),
        ("{“a”: 1}", "curly quotes"),
        ('{"a": {"command": "x"}, "a": {"command": "y"}}', "'a' is given twice"),
        ("[mcp_servers.a]\ncommand = npx", "TOML is not valid.*line 2"),
        ("", "No servers"),
        ('{"a":' * 100_000, "nested too deeply"),
        (" " * 1_000_001, "longer than"),
        ('# """\n' + 'a."b".' * 1000 + "c = 1", "more than 16 parts"),
    ],
    ids=range(8),
)
def test_an_unreadable_text_is_refused_with_its_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        reading.read(text)


def test_every_field_of_codex_carries_over_or_is_named(preview, tmp_path):
    text = f"""
        [mcp_servers.local]
        command = "npx"
        args = ["${{literal}}"]
        cwd = "{tmp_path}"
        env = {{ MODE = "fast" }}
        env_vars = ["PASSED", {{ name = "UNSET" }}]
        tool_timeout_sec = 90
        disabled_tools = ["drop"]
        [mcp_servers.remote]
        url = "https://wiki.example/mcp"
        bearer_token_env_var = "WIKI_TOKEN"
        http_headers = {{ X-Region = "eu" }}
        env_http_headers = {{ X-Team = "TEAM" }}
        enabled = false
    """
    local, remote = preview(text, variables={"PASSED": "one", "WIKI_TOKEN": "two", "TEAM": "three"}).values()
    assert local.entry == {
        "kind": "mcp",
        "command": "npx",
        "args": ["$${literal}"],
        "cwd": str(tmp_path),
        "env": {"PASSED": "${PASSED}", "MODE": "fast"},
        "timeout": 90,
    }
    assert "'UNSET' has no value" in local.notes[0]
    assert "'disabled_tools' does not carry over" in local.notes[1]
    assert remote.entry["headers"] == {"X-Region": "eu", "X-Team": "${TEAM}", "Authorization": "Bearer ${WIKI_TOKEN}"}
    assert remote.entry["enabled"] is False


def test_the_fields_of_cline_carry_over_or_are_named(preview):
    server = {"url": "http://localhost:9/sse", "disabled": True, "timeout": 120, "autoApprove": ["read"], "type": "sse"}
    outcome = preview({"github.com/acme/wiki": server})["github-com-acme-wiki"]
    assert outcome.entry == {
        "kind": "mcp",
        "enabled": False,
        "url": server["url"],
        "allow_private_network": True,
        "timeout": 120,
    }
    assert "'autoApprove' does not carry over" in outcome.notes[-1]


@pytest.mark.parametrize("fields", [{"timeout": float("nan")}, {"args": [f"${{TOKEN:-{n}}}" for n in range(201)]}])
def test_a_number_that_is_none_or_too_many_variables_fail_only_their_server(preview, fields):
    outcomes = preview({"a": MEMORY | fields, "b": MEMORY})
    assert [each.status for each in outcomes.values()] == ["failed", "ready"]


def test_clines_nested_transport_is_read(preview):
    nested = {"transport": {"type": "stdio", **MEMORY}, "disabled": True, "timeout": 90}
    for text in ({"a": nested}, json.dumps({"a": nested})):
        assert preview(text)["a"].entry == {"kind": "mcp", **MEMORY, "enabled": False, "timeout": 90}


def test_a_whole_line_as_the_command_is_split_and_its_credentials_found(preview):
    line = "npx -y 'my server' --token plainvalue"
    for each in preview({"a": {"command": line}, "b": {"command": "cmd", "args": ["/c", line]}}).values():
        assert (each.entry["command"], each.entry["args"][:3]) == ("npx", ["-y", "my server", "--token"])
        assert "plainvalue" not in repr(each)


def test_a_cwd_does_not_open_the_users_home(preview, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "notes.md").touch()
    outcome = preview({"a": {"command": "npx", "args": ["notes.md"], "cwd": "~", "env": {"DB": "/gone/a.db"}}})["a"]
    assert "cwd" not in outcome.entry
    assert outcome.entry["args"] == [outcome.entry["mounts"][0]["path"]] == [str(tmp_path / "notes.md")]
    assert "holds too much" in outcome.notes[0]
    assert "The path in 'DB' is not on Toolhub's machine" in outcome.notes[1]


def test_each_hosts_variables_are_understood(preview, tmp_path):
    env = {"A": "${ONE}", "B": "${env:TWO}", "C": "${UNSET:-eu}", "D": "${input:api-key}", "E": "${input:size}"}
    server = {"command": "npx", "args": ["${workspaceFolder}", "Key:${A}"], "env": env}
    text = json.dumps({"inputs": [{"id": "api-key"}, {"id": "size", "default": "9"}], "servers": {"a": server}})
    variables = {"ONE": "1", "TWO": "2", "API_KEY": "3"}
    entry = preview(text, file=tmp_path / ".vscode/mcp.json", variables=variables)["a"].entry
    assert entry["env"] == {"A": "${ONE}", "B": "${TWO}", "C": "eu", "D": "${API_KEY}", "E": "9"}
    assert entry["args"] == [str(tmp_path), "Key:$${A}"]


def test_a_paste_never_reads_the_servers_environment(preview, monkeypatch):
    monkeypatch.setenv("HUB_SECRET", "value")
    outcome = preview({"a": {"url": "https://a.example/${HUB_SECRET}"}})["a"]
    assert outcome.status == "failed"
    assert "give HUB_SECRET" in outcome.error


@pytest.mark.parametrize(
    "server",
    [
        {"command": "npx", "env": {"BRAVE_API_KEY": "plainvalue"}},
        {"command": "npx", "env": {"GH": TOKEN}},
        {"command": "npx", "env": {"API_KEY": f"{TOKEN}.plainvalue"}, "args": ["--key", f"{TOKEN}.plainvalue"]},
        {"command": "npx", "env": {"HEADERS": '{"Authorization": "Bearer plainvalue"}'}},
        {"command": "npx", "args": ["--token", "plainvalue", "--api-key=plainvalue"]},
        {"command": "npx", "args": ["--header", "Authorization: Bearer plainvalue"]},
        {"command": "npx", "args": ["postgresql://me:plainvalue@db.example/x"]},
        {"command": "docker", "args": ["run", "-e", "GITHUB_TOKEN=plainvalue"]},
        {"url": "https://a.example/mcp?key=plainvalue"},
        {"url": f"https://a.example/s/{'plainvalue1' * 4}/mcp"},
        {"url": "https://a.example", "headers": {"Authorization": "Bearer plainvalue"}},
    ],
)
def test_credentials_in_the_file_become_secrets(preview, server):
    outcome = preview({"a": server})["a"]
    assert outcome.secrets
    assert "plainvalue" not in repr(outcome)
    assert TOKEN not in repr(outcome)


def test_paths_among_the_arguments_are_proposed_as_read_only_mounts(preview, tmp_path):
    for name in ("tool.jar", "project/package.json", "project/build/index.js", "docs/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    args = ["-jar", "tool.jar", "project/build/index.js", f"--directory={tmp_path}/docs", "/Users/me/gone", "/", "@a/b"]
    outcome = preview({"a": {"command": "java", "args": args}}, file=tmp_path / ".mcp.json")["a"]
    assert outcome.entry["mounts"] == [{"path": str(tmp_path / name)} for name in ("tool.jar", "project", "docs")]
    assert outcome.entry["args"][1] == str(tmp_path / "tool.jar")
    assert "/Users/me/gone is not on Toolhub's machine" in outcome.notes[0]
    assert "/ holds too much" in outcome.notes[1]


def test_commands_of_other_machines_are_fitted_to_this_one(preview):
    servers = {"a": {"command": "cmd", "args": ["/c", "sh", "x"]}, "b": {"command": r"C:\Program Files\Git\sh.exe"}}
    assert [each.entry["command"] for each in preview(servers).values()] == ["sh", "sh"]


def test_every_server_gets_a_name_of_its_own(preview):
    assert list(preview({"my wiki": MEMORY, "my-wiki": MEMORY, "天气": MEMORY})) == ["my-wiki-2", "my-wiki", "server"]
    assert list(preview(json.dumps(MEMORY))) == ["server-memory"]
    assert list(preview({"files": MEMORY})) == ["files-2"]


def test_only_the_admin_can_switch_confinement_off(preview):
    servers = {"a": MEMORY | {"unconfined": True}, "b": MEMORY}
    assert [each.entry.get("unconfined") for each in preview(servers, unconfined=["b"]).values()] == [None, True]


def test_a_tenants_admin_can_import_only_public_addresses(preview, make_tenant):
    tenant = make_tenant()
    actor = Actor("admin", ChangeOrigin.ADMIN, tenant_ids=frozenset([tenant.pk]))
    servers = {
        "a": {"command": "ls", "args": ["/usr"]},
        "b": {"url": "http://localhost"},
        "c": {"url": "https://a.example"},
    }
    a, b, c = preview(servers, actor=actor, tenant=tenant).values()
    assert ["Only a platform admin" in each.error for each in (a, b, c)] == [True, True, False]
    assert not a.notes


SERVER = """
import os
from mcp.server import MCPServer
server = MCPServer("probe")
@server.tool()
def read(path: str) -> str:
    return f"{open(path).read()} {os.environ['API_TOKEN'][::-1]}"
server.run()
"""


def test_the_command_imports_what_works_and_a_tenant_can_call_it(installation, tmp_path, make_tenant, connect):
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "note.txt").write_text("hello")
    servers = {
        "broken": {"args": 3},
        "boxed": {"command": "docker", "args": ["run", "-i", "image"]},
        "notes": {"command": sys.executable, "args": ["server.py", "note.txt"], "env": {"API_TOKEN": "${NOTES}"}},
        "loud": {"command": "sh", "args": ["-c", r"printf '\033[2J' >&2"]},
        "off": {"command": "not-installed", "disabled": True},
    }
    file = tmp_path / ".mcp.json"
    file.write_text(json.dumps({"mcpServers": servers}), "utf-16")
    done = installation.run("import", file, check=False, NOTES="open-sesame")
    assert "Not imported: broken, boxed, loud." in done.stderr
    assert "\\u001b[2J" in done.stdout
    assert "unconfined: true" in done.stdout
    assert "open-sesame" not in done.stdout + str(list(Source.objects.values()))
    assert dict(Source.objects.filter(kind="mcp").values_list("name", "enabled")) == {"notes": True, "off": False}
    host = connect(make_tenant(tools=["notes/*"]))
    assert host.call("read", path=str(tmp_path / "note.txt")) == "hello emases-nepo"
    assert "notes: left as it is" in installation.run("import", file, "--dry-run", check=False).stdout


def test_an_imported_server_cannot_read_another_tenants_root_in_its_mount(platform, tmp_path, make_tenant, connect):
    (tmp_path / "server.py").write_text(SERVER)
    for name in ("theirs", "shared"):
        (tmp_path / "srv" / name).mkdir(parents=True)
        (tmp_path / "srv" / name / "a").write_text(name)
    make_tenant(roots={"docs": {"path": str(tmp_path / "srv/theirs")}})
    server = {"command": sys.executable, "args": ["server.py", "./srv"], "env": {"API_TOKEN": "x"}}
    import_servers(platform, json.dumps({"notes": server}), ImportContext(file=tmp_path / ".mcp.json"))
    host = connect(make_tenant(tools=["notes/*"]))
    assert host.call("read", path=str(tmp_path / "srv/shared/a")) == "shared x"
    assert host.error("read", path=str(tmp_path / "srv/theirs/a"))


def test_a_default_is_only_for_a_variable_that_is_not_set(preview):
    outcome = preview({"a": {"command": "npx", "args": ["a${SUFFIX:--beta}"]}}, variables={"SUFFIX": ""})["a"]
    assert outcome.entry["args"] == ["a"]


def test_a_list_that_allows_no_tools_is_not_dropped_in_silence(preview):
    outcome = preview('[mcp_servers.a]\ncommand = "npx"\nenabled_tools = []')["a"]
    assert "'enabled_tools' does not carry over" in outcome.notes[0]
