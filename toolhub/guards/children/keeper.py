"""The small process between Toolhub and one child, which ends the child's whole family when Toolhub is gone.

It stays outside the confinement, where the child cannot signal it, and adopts every orphan below it.
The child has Toolhub's pipes itself, so no message passes through here.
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

from toolhub.guards.children import errands, landlock, seccomp

MAX_PROCESSES = 128
LOOK_SECONDS = 0.25
#: Between the request to end and the kill.
GRACE_SECONDS = 1.0

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_CAPABILITY_VERSION = 0x20080522


class Plan(TypedDict):
    hub: int
    argv: list[str]
    env: dict[str, str]
    cwd: str
    memory_mb: int
    #: None runs it unconfined.
    access: landlock.Access | None
    #: A folder to remove if Toolhub is no longer there to do it.
    discard: str | None


def main() -> NoReturn:
    # The plan holds secrets, so it comes by a pipe and not by the command line.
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
        """Whether someone asked for the end."""
        return bool(select.select([woken], [], [], seconds)[0] and set(os.read(woken, 4096)) - {signal.SIGCHLD})

    ours, theirs = socket.socketpair()
    child = os.fork()
    if child == 0:
        _become(plan, theirs)
    theirs.close()
    if plan["access"]:
        threading.Thread(target=errands.serve, args=(ours, plan["access"]), daemon=True).start()
    os.close(0)
    os.close(1)
    try:
        status = _watch(child, plan, pause)
    finally:
        _end_family(pause)
    if os.getppid() != plan["hub"]:
        import shutil

        if plan["discard"]:
            shutil.rmtree(plan["discard"], ignore_errors=True)
        os.killpg(0, signal.SIGKILL)
    os._exit(status if status >= 0 else 128 - status)


def _become(plan: Plan, to_keeper: socket.socket) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        # Python ignores these, and a program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.chdir(plan["cwd"])
        if sys.platform == "linux":
            landlock.call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            # If memory runs out between two looks, the kernel picks the child before Toolhub.
            with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
                score.write("1000")
        if access := plan["access"]:
            landlock.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
            landlock.restrict(access)
            landlock.call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
            socket.send_fds(to_keeper, [b"."], seccomp.restrict(access["version"]))
        os.execve(plan["argv"][0], plan["argv"], plan["env"])
    except OSError as error:
        _say(f"cannot run {plan['argv'][0]}: {error.strerror}.")
    finally:
        os._exit(126)


def _watch(child: int, plan: Plan, pause: Callable[[float], bool]) -> int:
    """Wait for any reason to end, and answer the exit status."""
    while not pause(LOOK_SECONDS) and os.getppid() == plan["hub"]:
        if (status := _reap().get(child)) is not None:
            return status
        family = _family()
        if len(family) > MAX_PROCESSES:
            _say(f"the server was ended because it ran more than {MAX_PROCESSES} processes.")
        elif sum(map(_memory, family)) > plan["memory_mb"] << 20:
            _say(f"the server was ended because it used more than {plan['memory_mb']} MB. Raise memory_mb.")
        else:
            continue
        _send(family, signal.SIGKILL)
        return -signal.SIGKILL
    return 0


def _end_family(pause: Callable[[float], bool]) -> None:
    os.killpg(0, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while _has_children() and time.monotonic() < deadline:
        pause(0.02)
    while _has_children() and _send(_family(), signal.SIGKILL):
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
    """Whether any of them could be signalled."""
    sent = False
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process, number)
            sent = True
    return sent


def sees_family() -> bool:
    return os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def _family() -> list[int]:
    """Every process below this one, whatever its group or session. Empty where the system does not tell."""
    family = [os.getpid()]
    for process in family:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{process}/task"):
                with contextlib.suppress(OSError), open(f"/proc/{process}/task/{thread}/children", "rb") as file:
                    family.extend(map(int, file.read().split()))
    return family[1:]


def _memory(process: int) -> int:
    """Bytes in use. Node and Java reserve far more than they touch, so a limit on addresses would stop them."""
    try:
        with open(f"/proc/{process}/status", "rb") as file:
            return sum(
                int(line.split()[1]) << 10 for line in file if line.startswith((b"RssAnon", b"RssSh", b"VmSwap"))
            )
    except OSError:
        return 0


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"\nToolhub: {message}\n"))
