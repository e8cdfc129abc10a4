"""The keeper is a small process between Toolhub and one child. It ends the child's process tree when Toolhub is gone.

It stays outside the confinement, where the child cannot signal it, and adopts every orphan below it. The child holds
Toolhub's pipes itself, so no message passes through the keeper.
"""

import contextlib
import json
import os
import resource
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn, TypedDict

from toolhub.guards.children import landlock, seccomp, syscall_broker

MAX_PROCESSES = 128
POLL_SECONDS = 0.25
#: A process gets this long between SIGTERM and SIGKILL.
GRACE_SECONDS = 1.0

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_CAPABILITY_VERSION = 0x20080522


class Plan(TypedDict):
    hub: int
    argv: list[str]
    env: dict[str, str]
    cwd: str
    memory_mb: int
    #: None means that the child runs unconfined.
    access: landlock.Access | None
    #: A folder to remove if Toolhub is no longer there to do it.
    discard: str | None


def main() -> NoReturn:
    # Run the keeper. Its plan holds secrets, so it comes through a pipe and not on the command line.
    with open(int(sys.argv[1]), "rb") as pipe:
        plan: Plan = json.load(pipe)
    if sys.platform == "linux":
        landlock.call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

    def pause(seconds: float) -> bool:
        """Sleep until a signal arrives, and tell whether it asked the keeper to stop."""
        return bool(select.select([woken], [], [], seconds)[0] and set(os.read(woken, 4096)) - {signal.SIGCHLD})

    ours, theirs = socket.socketpair()
    child = os.fork()
    if child == 0:
        _exec_child(plan, theirs)
    theirs.close()
    if plan["access"]:
        threading.Thread(target=syscall_broker.serve, args=(ours, plan["access"]), daemon=True).start()
    os.close(0)
    os.close(1)
    try:
        status = _watch(child, plan, pause)
    finally:
        _end_descendants(pause)
    if os.getppid() != plan["hub"]:
        import shutil

        if plan["discard"]:
            shutil.rmtree(plan["discard"], ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os._exit(status if status >= 0 else 128 - status)


def _exec_child(plan: Plan, to_keeper: socket.socket) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        # Python ignores these, and a program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.chdir(plan["cwd"])
        if sys.platform == "linux":
            landlock.call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            # If memory runs out between two polls, the kernel then kills the child before Toolhub.
            with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
                score.write("1000")
        if access := plan["access"]:
            landlock.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            landlock.restrict(access)
            landlock.call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
            socket.send_fds(to_keeper, [b"."], seccomp.restrict(access["version"]))
        os.execve(plan["argv"][0], plan["argv"], plan["env"])
    except OSError as error:
        _report(f"cannot run {plan['argv'][0]}: {error.strerror}.")
    finally:
        os._exit(126)


def _watch(child: int, plan: Plan, pause: Callable[[float], bool]) -> int:
    """Wait for any reason to stop, and return the exit status."""
    while not pause(POLL_SECONDS) and os.getppid() == plan["hub"]:
        if (status := _reap().get(child)) is not None:
            return status
        descendants = _descendants()
        if len(descendants) > MAX_PROCESSES:
            _report(f"the server was ended because it ran more than {MAX_PROCESSES} processes.")
        elif sum(map(_memory, descendants)) > plan["memory_mb"] << 20:
            _report(f"the server was ended because it used more than {plan['memory_mb']} MB. Raise memory_mb.")
        else:
            continue
        _send(descendants, signal.SIGKILL)
        return -signal.SIGKILL
    return 0


def _end_descendants(pause: Callable[[float], bool]) -> None:
    os.killpg(0, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while _has_children() and time.monotonic() < deadline:
        pause(0.02)
    while _has_children() and _send(_descendants(), signal.SIGKILL):
        pause(0.02)


def _reap() -> dict[int, int]:
    ended = {}
    with contextlib.suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    return ended


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _send(processes: list[int], number: int) -> bool:
    """Signal the processes, and tell whether any of them could be signalled."""
    sent = False
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process, number)
            sent = True
    return sent


def sees_descendants() -> bool:
    return os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def _descendants() -> list[int]:
    """Return every process below this one, whatever its group or session.

    The list is empty if the system does not say.
    """
    descendants = [os.getpid()]
    for process in descendants:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{process}/task"):
                with contextlib.suppress(OSError), open(f"/proc/{process}/task/{thread}/children", "rb") as file:
                    descendants.extend(map(int, file.read().split()))
    return descendants[1:]


def _memory(process: int) -> int:
    """Return the bytes in use.

    Node and Java reserve far more than they touch, so a limit on address space would stop them.
    """
    try:
        with open(f"/proc/{process}/status", "rb") as file:
            return sum(
                int(line.split()[1]) << 10 for line in file if line.startswith((b"RssAnon", b"RssSh", b"VmSwap"))
            )
    except OSError:
        return 0


def _report(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"\nToolhub: {message}\n"))
