"""What to paste into each host so that it connects to a tenant."""

import json
import shutil
import sysconfig
from dataclasses import dataclass
from urllib.parse import urlsplit

from toolhub.contracts import JsonObject
from toolhub.models import Tenant


@dataclass(frozen=True)
class Snippet:
    host: str
    #: Where the text goes.
    place: str
    text: str


def snippets(tenant: Tenant, token: str) -> list[Snippet]:
    name, url, bearer = tenant.slug, tenant.url, f"Bearer {token}"
    entry = {"url": url, "headers": {"Authorization": bearer}}

    def as_json(server: JsonObject, section: str = "mcpServers") -> str:
        return json.dumps({section: {name: server}}, indent=2)

    return [
        Snippet(
            "Codex",
            "~/.codex/config.toml",
            f'[mcp_servers.{name}]\nurl = "{url}"\nhttp_headers = {{ Authorization = "{bearer}" }}',
        ),
        Snippet(
            "Claude Code",
            "a terminal",
            f'claude mcp add --transport http {name} {url} --header "Authorization: {bearer}"',
        ),
        Snippet(
            "Claude Desktop",
            "claude_desktop_config.json",
            as_json({"command": _bridge(url), "args": ["stdio", "--url", url], "env": {"TOOLHUB_KEY": token}}),
        ),
        Snippet("Cursor", "~/.cursor/mcp.json", as_json(entry)),
        Snippet("Cline", "cline_mcp_settings.json", as_json({"type": "streamableHttp", **entry})),
        Snippet("Cherry Studio", "Settings, MCP, Import from JSON", as_json({"type": "streamableHttp", **entry})),
        Snippet("VS Code", ".vscode/mcp.json", as_json({"type": "http", **entry}, "servers")),
        Snippet("Gemini CLI", "~/.gemini/settings.json", as_json({"type": "http", **entry})),
        Snippet(
            "opencode",
            "~/.config/opencode/opencode.json",
            as_json({"type": "remote", **entry, "oauth": False}, "mcp"),
        ),
    ]


def _bridge(url: str) -> str:
    """Return the `toolhub` command. Desktop apps have a bare PATH, so a local URL gets the command's full path."""
    local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
    return (local and shutil.which("toolhub", path=sysconfig.get_path("scripts"))) or "toolhub"


def sign_in_snippets(tenant: Tenant) -> list[Snippet]:
    """Return the snippets that need no key, because the host sends the person to sign in."""
    name, url = tenant.slug, tenant.url
    return [
        Snippet("Codex", "a terminal", f"codex mcp add {name} --url {url}"),
        Snippet("Claude Code", "a terminal, then sign in with /mcp", f"claude mcp add --transport http {name} {url}"),
        Snippet("Claude, ChatGPT", "a new custom connector. They need a public https address", url),
        Snippet("Cursor", "~/.cursor/mcp.json", json.dumps({"mcpServers": {name: {"url": url}}}, indent=2)),
        Snippet("VS Code", ".vscode/mcp.json", json.dumps({"servers": {name: {"type": "http", "url": url}}}, indent=2)),
        Snippet(
            "Gemini CLI",
            f"a terminal, then sign in with /mcp auth {name}",
            f"gemini mcp add --scope user --transport http {name} {url}",
        ),
        Snippet(
            "opencode",
            f"~/.config/opencode/opencode.json, then sign in with opencode mcp auth {name}",
            json.dumps({"mcp": {name: {"type": "remote", "url": url}}}, indent=2),
        ),
    ]
