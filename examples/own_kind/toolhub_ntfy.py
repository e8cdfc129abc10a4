"""The kind `ntfy`: publishes a notification to one topic of an ntfy server."""

import json
from typing import Annotated

from toolhub.contracts import CallContext, JsonObject, Kind, Mark, Placement, ToolError, ToolSpec
from toolhub.guards.outbound.client import HttpClient
from toolhub.guards.outbound.settings import HttpConfig, Url


class NtfyConfig(HttpConfig):
    url: Url
    """The server's address."""
    topic: str
    """Where notifications go."""
    token: Annotated[str, Mark.SECRET] = ""
    """An access token, if the topic needs one."""


class Ntfy(Kind[NtfyConfig]):
    title = "ntfy"
    config_type = NtfyConfig

    def __init__(self, config: NtfyConfig, placement: Placement) -> None:
        super().__init__(config, placement)
        self._client = HttpClient(config)

    async def list_tools(self) -> list[ToolSpec]:
        message = {"type": "string", "maxLength": 1000}
        return [
            ToolSpec(
                name="notify",
                description="Send a notification of at most 1000 characters.",
                input_schema={"type": "object", "properties": {"message": message}, "required": ["message"]},
                destructive=False,
            )
        ]

    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> str:
        headers = {"Authorization": f"Bearer {self.config.token}"} if self.config.token else {}
        body = json.dumps({"topic": self.config.topic, "message": arguments["message"]}).encode()
        reply = await self._client.request("POST", self.config.url, headers=headers, body=body)
        if reply.status != 200:
            raise ToolError(f"ntfy answered HTTP {reply.status}. An admin must check the topic and the token.")
        return "Sent."

    async def close(self) -> None:
        self._client.close()
