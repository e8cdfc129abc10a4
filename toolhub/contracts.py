"""What a kind and the rest of Toolhub know of each other."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, ParamSpec, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

JsonObject = dict[str, Any]
#: Begins the name of a ToolSpec whose role is "prompt".
PROMPT = "prompt:"
#: The capabilities by which a host says what it can be asked for.
INPUT_CAPABILITIES = ("elicitation", "sampling", "roots")
_P = ParamSpec("_P")
_T = TypeVar("_T")


class ToolError(Exception):
    """A failure whose message is fit to show: it says what was wrong and what to do next."""


class ProtocolError(ToolError):
    """A failure that reaches the host as a JSON-RPC error, and not as a result."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    def as_json(self) -> JsonObject:
        return {"code": self.code, "message": str(self)} | ({} if self.data is None else {"data": self.data})


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """A tool as its source defines it. It is stored as JSON, so it never holds a secret."""

    name: str
    description: str
    input_schema: JsonObject
    title: str = ""
    #: A prompt, named `prompt:NAME`, and a source's resources are granted and held as tools are, but not called.
    role: Literal["tool", "prompt", "resources"] = "tool"
    #: Whoever may use this tool, with no fixed arguments, may also list the source's resources.
    lists_resources: bool = False
    #: The same for reading them.
    reads_resources: bool = False
    #: It may use `Host.ask`.
    asks: bool = False
    #: It may use `Delegate.call_tool`.
    calls_tools: bool = False
    read_only: bool = False
    #: The read-only mark is someone else's claim: Toolhub relies on it once an admin confirms it.
    read_only_is_hint: bool = False
    destructive: bool = True
    idempotent: bool = False
    open_world: bool = True
    needs_writable_root: bool = False
    #: Runs as a job, unless the kind's `is_slow` says otherwise of a call.
    slow: bool = False
    #: Words by which an admin picks among many tools.
    tags: Sequence[str] = ()
    #: Further fields of the MCP declaration, such as `outputSchema`, published as they are.
    extras: JsonObject = field(default_factory=dict)
    #: What the kind needs in order to run the tool. Hosts never see it.
    details: JsonObject = field(default_factory=dict)


@dataclass(slots=True)
class Result:
    """What a tool answers: MCP content blocks in their wire form."""

    content: list[JsonObject]
    is_error: bool = False
    structured: Any = None
    meta: JsonObject | None = None
    #: Set when this is no answer yet, but word of the job that will give one.
    job_id: str | None = None
    #: The JSON-RPC error that a host gets instead. The content then holds its message.
    error: JsonObject | None = None
    #: Set by a kind whose source goes on with the call. Toolhub runs this as a job, in the same process.
    rest: "Callable[[CallContext], Awaitable[Result]] | None" = None

    @classmethod
    def of(cls, text: str, is_error: bool = False) -> "Result":
        return cls([{"type": "text", "text": text}], is_error)

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")


@dataclass(frozen=True, slots=True, kw_only=True)
class Principal:
    """Who calls, and how far that narrows what the tenant was granted."""

    #: Unique in the installation, such as `key:12`.
    id: str
    name: str
    tenant_id: int
    key_id: int | None = None
    #: The member who signed in, or whose own key this is.
    user_id: int | None = None
    #: The hash of the caller's token, by which access is checked again. Empty for an admin trying a tool.
    digest: str = field(default="", repr=False)
    tool_patterns: tuple[str, ...] = ()
    read_only: bool = False
    #: "list" or "search"; empty for the tenant's.
    tool_mode: str = ""
    expires_at: float = float("inf")


@dataclass(frozen=True, kw_only=True)
class Root:
    """A folder that a tenant's file tools may use."""

    id: int
    name: str
    path: Path
    writable: bool = False
    #: Inside Toolhub's home folder, which is otherwise out of reach.
    managed: bool = False
    deny: tuple[str, ...] = ()
    #: Without dots, in small letters. Empty allows all.
    extensions: tuple[str, ...] = ()
    max_file_bytes: int | None = None
    quota_bytes: int | None = None


class Host:
    """The way back to whoever made a call. This one hears nothing and cannot be asked."""

    __slots__ = ()
    #: The call is a job, whose own deadline replaces the source's time limit.
    patient: ClassVar[bool] = False

    @property
    def capabilities(self) -> JsonObject:
        """What the host says that it can do."""
        return {}

    @property
    def session_id(self) -> str:
        """Tells apart hosts that share a key, where the protocol does."""
        return ""

    @property
    def log_level(self) -> str | None:
        """The least severe messages that the host wants; None when it wants none."""
        return None

    def log(self, params: JsonObject) -> None:
        """Send the parameters of a `notifications/message`, if the host wants its level."""

    async def ask(self, requests: Mapping[str, JsonObject]) -> Mapping[str, JsonObject]:
        """The results of elicitation, sampling and roots requests, by the same keys. Raises ToolError."""
        raise ToolError("The tool needs input, which cannot be given here. Call it from a host.")

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Report progress if the host asked for it. `done` must grow. Safe from any thread."""


@dataclass(frozen=True, slots=True)
class ToolCard:
    """A tool that the caller may use, as a search sees it."""

    name: str
    description: str
    #: Requests that an admin says it answers.
    examples: Sequence[str]
    #: All the words that it can be found by.
    text: str
    #: What the caller is told of it.
    describe: Callable[[], JsonObject]


class Delegate(Protocol):
    """Toolhub itself, acting with the caller's rights. Each method raises ToolError."""

    async def get_job(self, job_id: str) -> Result:
        """The job's result; or, after a wait, word that it is still running."""

    async def cancel_job(self, job_id: str) -> bool:
        """False when the job had ended already."""

    async def call_tool(self, name: str, arguments: JsonObject) -> Result:
        """Call another tool, by its name or as `source/tool`. It is logged under this call."""

    async def tool_cards(self) -> Sequence[ToolCard]:
        """The tools that the caller may use."""

    async def start_chore(self, name: str, arguments: JsonObject) -> None:
        """Have a job run this kind's `run_chore` for the tenant, unless one is under way. It never raises."""


@dataclass(slots=True)
class CallContext:
    """What a running tool knows of its call."""

    principal: Principal
    roots: Sequence[Root]
    host: Host
    toolhub: Delegate
    stopped: bool = False

    async def in_thread(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Run blocking work off the event loop. Long work calls `checkpoint` now and then."""
        try:
            return await asyncio.to_thread(work, *args, **kwargs)
        except asyncio.CancelledError:
            self.stopped = True
            raise

    def checkpoint(self) -> None:
        if self.stopped:
            raise ToolError("The call was cancelled.")


class Mark(Enum):
    """What a top-level config field means to Toolhub: `Annotated[str, Mark.ADDRESS]`."""

    #: May hold `${NAME}`. Credentials typed into it (a URL's password, a token header) become secrets.
    CONNECTION = auto()
    #: A connection field whose whole value is a secret.
    SECRET = auto()
    #: A connection field that decides where secrets go, so changing it asks for them again.
    ADDRESS = auto()
    #: Only a platform admin may set it.
    PLATFORM_ONLY = auto()
    #: A path on the server: platform-only, and in a manifest it starts at the manifest.
    HOST_PATH = auto()
    #: Text of several lines, for forms.
    LONG_TEXT = auto()


@dataclass(frozen=True)
class ToolUse:
    """Where a source's settings name another tool."""

    name: str
    field: tuple[str, ...]
    line: int


class Config(BaseModel):
    """A source's settings. They drive its form, its REST schema, its manifest entry and its docs."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @classmethod
    def marked(cls, *marks: Mark) -> list[str]:
        return [name for name, info in cls.model_fields.items() if any(m in info.metadata for m in marks)]

    @classmethod
    def anchored(cls, data: Mapping[str, Any], folder: Path) -> JsonObject:
        """Unvalidated settings from a manifest, with their relative paths starting at `folder`."""
        paths = [name for name in cls.marked(Mark.HOST_PATH) if data.get(name) and isinstance(data[name], str)]
        return {**data, **{name: str(folder / Path(data[name]).expanduser()) for name in paths}}

    def platform_only(self) -> list[str]:
        """The fields whose present values only a platform admin may give."""
        return [name for name in self.marked(Mark.PLATFORM_ONLY, Mark.HOST_PATH) if getattr(self, name)]

    def tools_used(self) -> Iterable[ToolUse]:
        """The tools that must exist for these settings to be saved."""
        return ()

    def holds_changes(self) -> bool:
        """Whether tools that are new or changed after the first load wait for an admin."""
        return False


ConfigT = TypeVar("ConfigT", bound=Config)


class Overseer:
    """Toolhub, as an open source sees it between calls. This one, for trials, takes no notice."""

    async def foreign_roots(self) -> Sequence[Path]:
        """The roots outside Toolhub's home that other tenants have and this one has not, as they are now."""
        return ()

    def note_health(self, problem: str) -> None:
        """Why the source cannot be reached; empty when it can."""

    def note_tools(self, tools: Sequence[ToolSpec]) -> None:
        """The source says that its tools changed, and now shows this tenant these."""


class Token(Protocol):
    """The access token of whoever signed in to a source's server."""

    #: What to tell a caller when the server refuses a fresh token too.
    advice: str
    #: The tokens lately in use, to keep out of what is shown.
    recent: Sequence[str]

    async def get(self, refused: str = "") -> str:
        """One that has not expired, and is not `refused`. Raises ToolError."""


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Which source is open, and for whom. The ids are None while an admin loads or tests it."""

    source_name: str
    source_id: int | None = None
    tenant_id: int | None = None
    #: Set when it is open with a tenant's or member's own credential. Nothing it keeps may reach another.
    credential_id: int | None = None
    token: Token | None = None
    #: The source's secrets, for a kind that writes something down itself and must keep them out of it.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    overseer: Overseer = field(default_factory=Overseer)


class Kind(ABC, Generic[ConfigT]):
    """A type of source. An instance is one source, open for one tenant and credential, on one event loop.

    The constructor must not block. Toolhub closes the instance when its settings change, when the
    tenant loses its tools, after `idle_seconds` without a call, and at shutdown.
    """

    title: ClassVar[str]
    config_type: ClassVar[type[Config]] = Config
    #: A built-in kind has exactly one source, of its own name, which nobody configures.
    built_in: ClassVar[bool] = False
    #: Its tools can change without its settings, so they are loaded again on a schedule.
    changes_by_itself: ClassVar[bool] = False
    idle_seconds: float = 600
    #: What an admin should know of the last `list_tools`, such as what was left out.
    notes: Sequence[str] = ()

    def __init__(self, config: ConfigT, placement: Placement) -> None:
        self.config = config
        self.placement = placement

    @abstractmethod
    async def list_tools(self) -> Sequence[ToolSpec]:
        """The source's tools. Raises ToolError when they cannot be had."""

    @abstractmethod
    async def run(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> Result | str:
        """Run one tool on validated arguments."""

    async def is_slow(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> bool:
        """Asked of a tool marked `slow`: False lets this call run in the request, and not as a job."""
        return True

    async def preview(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> str:
        """What a call would change, for whoever approves it. Raises ToolError for one that would fail."""
        return ""

    async def run_chore(self, name: str, arguments: JsonObject, context: CallContext) -> str:
        """Do what `Delegate.start_chore` asked for, and say how it went. It must be safe to repeat."""
        raise ToolError(f"The source has no tool or chore '{name}'.")

    # Resources and prompts, in their wire forms. `tool` is the one that gave the caller access.

    async def list_resources(self, tool: ToolSpec, context: CallContext) -> Sequence[JsonObject]:
        return ()

    async def list_resource_templates(self, tool: ToolSpec, context: CallContext) -> Sequence[JsonObject]:
        return ()

    @classmethod
    def claim_on(cls, tool: ToolSpec, uri: str) -> float:
        """How surely a resource is this source's, from 0 to 1. The surest source is asked for it."""
        return 0

    async def read_resource(self, tool: ToolSpec, uri: str, context: CallContext) -> JsonObject:
        """`{"contents": [...]}`. Raises ToolError."""
        raise ToolError("The source has no resources.")

    async def watch_resource(self, tool: ToolSpec, uri: str, changed: Callable[[], None]) -> None:
        """Call `changed` whenever the resource does, until cancelled. Returns if the source cannot tell."""

    async def get_prompt(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> JsonObject:
        """`{"messages": [...]}`. Raises ToolError."""
        raise ToolError("The source has no prompts.")

    async def complete(self, tool: ToolSpec, params: JsonObject, context: CallContext) -> JsonObject:
        """Answer the `ref`, `argument` and `context` of a `completion/complete`."""
        return {"completion": {"values": []}}

    async def check(self) -> str:
        """Try the connection without changing anything, and say what was found."""
        return f"The settings are valid and define {len(await self.list_tools())} tools."

    async def close(self) -> None:
        """Release connections and processes."""
