"""The types of each request's `params`. Fields that Toolhub neither reads nor passes on are not checked."""

from typing import Any, Literal

from msgspec import Struct, field

from toolhub.contracts import JsonObject, protocol

#: The levels go from the least severe to the most.
LogLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class Params(Struct, kw_only=True, rename="camel"):
    pass


class Implementation(Params):
    name: str
    version: str


class Capabilities(Params):
    elicitation: JsonObject | None = None
    sampling: JsonObject | None = None
    roots: JsonObject | None = None
    extensions: dict[str, JsonObject] | None = None


class Meta(Params):
    progress_token: int | float | str | None = None


class ModernMeta(Meta, kw_only=True):
    version: str = field(name=protocol.PROTOCOL_VERSION_META_KEY)
    capabilities: Capabilities = field(name=protocol.CLIENT_CAPABILITIES_META_KEY)
    client: Implementation | None = field(default=None, name=protocol.CLIENT_INFO_META_KEY)
    log_level: LogLevel | None = field(default=None, name=protocol.LOG_LEVEL_META_KEY)


class Initialize(Params):
    protocol_version: str
    capabilities: Capabilities
    client_info: Implementation


class SetLevel(Params):
    level: LogLevel


class PagedList(Params):
    cursor: str | None = None


class Round(Params):
    """A request that may be the retry of one which asked for input."""

    input_responses: dict[str, JsonObject] | None = None
    request_state: str | None = None


class CallTool(Round, kw_only=True):
    name: str
    arguments: JsonObject | None = None


class GetPromptParams(Round, kw_only=True):
    name: str
    arguments: dict[str, str] | None = None


class Resource(Round, kw_only=True):
    uri: str


class PromptReference(Params, tag="ref/prompt"):
    name: str


class ResourceReference(Params, tag="ref/resource"):
    uri: str


class Argument(Params):
    name: str
    value: str


class Context(Params):
    arguments: dict[str, str] | None = None


class CompleteParams(Params):
    ref: PromptReference | ResourceReference
    argument: Argument
    context: Context | None = None


class Filter(Params):
    tools_list_changed: bool | None = None
    prompts_list_changed: bool | None = None
    resources_list_changed: bool | None = None
    resource_subscriptions: list[str] | None = None
    task_ids: list[str] | None = None


class Listen(Params):
    notifications: Filter


class Task(Params):
    task_id: str
    input_responses: dict[str, Any] = {}
