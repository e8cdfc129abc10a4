"""What a running tool knows of its call, and what it answers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, ParamSpec, Protocol, TypeVar

from toolhub.contracts.tools import JsonObject, ToolError

#: The capabilities by which a host says what it can be asked for.
INPUT_CAPABILITIES = ("elicitation", "sampling", "roots")
_P = ParamSpec("_P")
_T = TypeVar("_T")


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
    continuation: "Callable[[CallContext], Awaitable[Result]] | None" = None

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
    is_job: ClassVar[bool] = False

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

    async def compute(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Run a module-level function of JSON values in a child process, with a budget of time and memory.

        A ValueError of the function is raised as ToolError, and an exhausted budget as OverBudget.
        """

    async def tool_cards(self) -> Sequence[ToolCard]:
        """The tools that the caller may use."""

    async def start_maintenance(self, name: str, arguments: JsonObject) -> None:
        """Have a job run this kind's `run_maintenance` for the tenant, unless one is under way. It never raises."""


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
