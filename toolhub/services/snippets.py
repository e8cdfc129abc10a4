"""What to paste into each host so that it connects to a tenant."""

import json
from dataclasses import dataclass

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
        Snippet("Cursor", "~/.cursor/mcp.json", as_json(entry)),
        Snippet("Cline", "cline_mcp_settings.json", as_json({"type": "streamableHttp", **entry})),
        Snippet("Cherry Studio", "Settings, MCP, Import from JSON", as_json({"type": "streamableHttp", **entry})),
        Snippet("VS Code", ".vscode/mcp.json", as_json({"type": "http", **entry}, "servers")),
    ]
