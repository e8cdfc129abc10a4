"""Runs a script in pydantic-monty, in a process that has no files or network and can only call tools."""

import asyncio
import contextlib
import math
import os
import sys
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import TYPE_CHECKING, Any

import msgspec

from toolhub.contracts import CallContext, JsonObject, ToolError

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty, MontyError, ResourceLimits

MAX_CODE = 50_000
#: This is under the minute after which hosts give up.
DEFAULT_SECONDS = 45
MAX_CALLS = 200
MAX_CALLS_AT_ONCE = 10
MAX_SCRIPTS_AT_ONCE = 16
MAX_ANSWER = 1_000_000
MAX_ARGUMENTS = 4_000_000
LIMITS: "ResourceLimits" = {
    "max_feed_duration_secs": 5,
    "max_memory": 128 * 2**20,
    "max_recursion_depth": 200,
    "max_suspensions": 20 * MAX_CALLS,
}
_NICENESS = 5
#: Copying a value of this size takes about a millisecond.
_INLINE_ROOM = 5000
#: The number of scripts above the running call.
_depth = ContextVar("script_depth", default=0)


@dataclass
class _Step:
    tool: str
    fate: str = "not started"


class Interpreter:
    """Pools of processes, started on first use.

    Each depth of nesting has its own, or scripts that filled a pool would wait for ever for those that they call.
    """

    def __init__(self) -> None:
        self._exits = contextlib.AsyncExitStack()
        self._pools: dict[int, asyncio.Future[AsyncMonty]] = {}

    async def syntax_problem(self, code: str) -> str | None:
        from pydantic_monty import MontyError

        try:
            # Monty compiles all of a script before it runs any, so this one stops at its first line.
            await self._feed(f"return\n{code}")
        except MontyError as error:
            return _described(error, line_offset=-1)
        return None

    async def run(self, code: str, variables: JsonObject, seconds: float, context: CallContext) -> str:
        from pydantic_monty import CollectString, MontyError

        calls, printed = _Calls(context), CollectString(MAX_ANSWER)
        try:
            async with asyncio.timeout(seconds):
                value = await self._feed(
                    code, inputs=variables, external_lookup={"call": calls.call}, print_callback=printed
                )
                await calls.finish()
            answer = printed.output.rstrip("\n") if value is None else await _as_json(value, MAX_ANSWER, "Its answer")
            return answer if isinstance(answer, str) else msgspec.json.encode(answer).decode()
        except TimeoutError:
            problem = f"The script was stopped after {seconds:g} seconds."
        except MontyError as error:
            problem = f"The script failed at {_described(error)}"
        except ValueError as error:
            problem = f"The script failed. {error}"
        finally:
            await calls.stop()
        raise ToolError(f"{problem}\n{calls.account()}")

    async def _feed(self, code: str, **options: Any) -> Any:
        from pydantic_monty import AsyncMonty

        opening = self._pools.get(depth := _depth.get())
        # A failure is not cached, since its cause may have passed.
        if opening is None or (opening.done() and (opening.cancelled() or opening.exception())):
            pool = AsyncMonty(
                min_processes=0,
                max_processes=MAX_SCRIPTS_AT_ONCE,
                execution_clock="cpu" if sys.platform == "linux" else "wall",
                request_timeout=30,
            )
            self._pools[depth] = asyncio.ensure_future(self._exits.enter_async_context(pool))
        pool = await asyncio.shield(self._pools[depth])
        # Monty would otherwise cut a sleep short at ten seconds, silently.
        async with pool.checkout(limits=LIMITS, os_policy={"sleep_system_max": math.inf}) as session:
            if pid := session.worker_pid:
                # On a busy machine, the event loop goes first. The process may have ended, or be lower already.
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, pid, _NICENESS)
            return await session.feed_run(code, **options)

    async def close(self) -> None:
        await self._exits.aclose()


class _Calls:
    """The calls of one run."""

    def __init__(self, context: CallContext) -> None:
        self._context = context
        self._depth = _depth.get() + 1
        self._steps: list[_Step] = []
        self._turns = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        self._running: set[asyncio.Task[Any]] = set()
        self._stopped = False

    async def call(self, tool: str, given: JsonObject | None = None, /, **named: Any) -> Any:
        """Call a tool for the script, which knows this as `call`.

        A failure is a RuntimeError that the script may catch.
        """
        if not isinstance(tool, str) or not isinstance(given, dict | None):
            raise TypeError('Write a call as: await call("tool", name=value)')
        arguments = await _as_json((given or {}) | named, MAX_ARGUMENTS, "The arguments")
        if self._stopped or len(self._steps) >= MAX_CALLS:
            raise RuntimeError(f"A script may make at most {MAX_CALLS} calls.")
        step = _Step(tool[:100])
        self._steps.append(step)
        number = len(self._steps)
        task = asyncio.create_task(self._take(step, tool, arguments))
        self._running.add(task)
        try:
            # Monty cancels what a script no longer waits for.
            return await asyncio.shield(task)
        except ToolError as error:
            raise RuntimeError(f"Step {number} ({step.tool}) failed: {error}") from None

    async def _take(self, step: _Step, tool: str, arguments: JsonObject) -> Any:
        _depth.set(self._depth)
        try:
            async with self._turns:
                step.fate = "stopped midway"
                result = await self._context.toolhub.call_tool(tool, arguments)
            if result.is_error:
                raise ToolError(result.text)
        except ToolError:
            step.fate = "failed"
            raise
        step.fate = "done"
        return result.without_notes().text if result.structured is None else result.structured

    async def finish(self) -> None:
        """Wait for running calls, since a script that succeeds must not leave a change half made."""
        if running := [task for task in self._running if not task.done()]:
            await asyncio.wait(running)

    async def stop(self) -> None:
        """Cancel the running calls, so that none outlives its script."""
        self._stopped = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def account(self) -> str:
        steps = (f"{number}. {step.tool}: {step.fate}" for number, step in enumerate(self._steps, 1))
        return f"Its steps: {'; '.join(steps)}." if self._steps else "It had called no tool."


def _described(error: "MontyError", line_offset: int = 0) -> str:
    frames = error.traceback() if hasattr(error, "traceback") else []
    return f"{f'line {frames[-1].line + line_offset}' if frames else 'a limit'}: {str(error)[:2000]}"


async def _as_json(value: Any, room: int, what: str) -> Any:
    """Copy a small value on the event loop, and any other in a thread."""
    try:
        return _copy_as_json(value, _INLINE_ROOM, what)
    except ValueError:
        return await asyncio.to_thread(_copy_as_json, value, room, what)


def _copy_as_json(value: Any, room: int, what: str) -> Any:
    """Copy a value as JSON. It is measured as it is copied, since a small value can hold one list a billion times."""

    def copy(each: Any, depth: int) -> Any:
        nonlocal room
        room -= 4 + (len(each) if isinstance(each, str) else each.bit_length() // 3 if isinstance(each, int) else 0)
        if room < 0 or depth > 64:
            raise ValueError(f"{what} is too large, or nests too deep. Keep only what matters.")
        if isinstance(each, dict):
            return {str(copy(name, depth + 1)): copy(item, depth + 1) for name, item in each.items()}
        if isinstance(each, list | tuple | set | frozenset):
            return [copy(item, depth + 1) for item in each]
        if isinstance(each, str) and each.startswith(("<coroutine external_future(", "<coroutine object ")):
            raise ValueError("A call has no result until it is awaited. Write: await call(...)")
        if isinstance(each, str | int | float | None):
            return each
        if isinstance(each, date | time | timedelta):
            return msgspec.to_builtins(each)
        raise ValueError(f"{what} holds a {type(each).__name__}, which JSON cannot. Turn it into text.")

    return copy(value, 0)
