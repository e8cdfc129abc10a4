"""A syscall broker: it makes the calls that Landlock does not control for a confined child, only on files within the
child's reach.

With `chmod` a child could open Toolhub's home to others or lock Toolhub out of it, and with an inotify watch it would
learn the names of other tenants' files. Programs need both calls, so the seccomp filter hands them to the keeper.
"""

import contextlib
import ctypes
import errno
import fcntl
import functools
import os
import select
import socket
import stat
import struct
from collections.abc import Callable, Iterator, Sequence

from toolhub.guards.children import landlock, seccomp

RECEIVE, _SEND, _STILL_WAITS = 0xC0502100, 0xC0182101, 0x40082102
_REQUEST, _RESPONSE = struct.Struct("=QI4xi12x6Q"), struct.Struct("=Qqi4x")
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_AT_FDCWD = -100
_IN_DONT_FOLLOW = 0x2000000
_PATH_MAX = 4096
#: This raises if the thread that asked has gone. Its id, and so what was read from /proc, may then be another's.
_Confirm = Callable[[], object]


def serve(channel: socket.socket, access: landlock.Access) -> None:
    """Serve requests until no confined process is left. The child sends its filter's listener on `channel`."""
    for listener in socket.recv_fds(channel, 1, 1)[1]:
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while not waiting.poll()[0][1] & select.POLLHUP:
            # The thread that asked may be gone at any moment.
            with contextlib.suppress(OSError):
                request_id, thread, number, *arguments = _REQUEST.unpack(
                    fcntl.ioctl(listener, RECEIVE, bytes(_REQUEST.size))
                )
                confirm = functools.partial(fcntl.ioctl, listener, _STILL_WAITS, struct.pack("=Q", request_id))
                value = error = 0
                try:
                    if number == seccomp.number_of("inotify_add_watch"):
                        value = _watch(thread, arguments, [*access["read"], *access["write"]], confirm)
                    else:
                        _change_mode(thread, number, arguments, access["write"], confirm)
                except OSError as failure:
                    error = failure.errno or errno.EPERM
                except OverflowError:
                    error = errno.EFAULT
                fcntl.ioctl(listener, _SEND, _RESPONSE.pack(request_id, value, -error))


def _change_mode(
    thread: int, number: int, arguments: Sequence[int], writable: Sequence[str], confirm: _Confirm
) -> None:
    if number == seccomp.number_of("fchmod"):
        path, mode = _place_of(thread, arguments[0]), arguments[1]
    else:
        start, address, mode, *_ = [_AT_FDCWD, *arguments] if number == seccomp.number_of("chmod") else arguments
        path = _path_at(thread, start, address)
    with _opened_inside(writable, path) as opened:
        status = os.stat(opened)
        # Under root, the keeper has rights that the child gave up.
        if stat.S_ISCHR(status.st_mode) or status.st_uid != os.geteuid():
            raise PermissionError(errno.EPERM, "")
        confirm()
        os.chmod(opened, mode & 0o7777)


def _watch(thread: int, arguments: Sequence[int], readable: Sequence[str], confirm: _Confirm) -> int:
    descriptor, address, events, *_ = arguments
    with open(f"/proc/{thread}/status", "rb") as status:
        process = next(int(line.split()[1]) for line in status if line.startswith(b"Tgid:"))
    flags = os.O_NOFOLLOW if events & _IN_DONT_FOLLOW else 0
    with _opened_inside(readable, _path_at(thread, _AT_FDCWD, address), flags) as opened, contextlib.ExitStack() as end:
        end.callback(os.close, handle := landlock.call("syscall", _PIDFD_OPEN, process, 0))
        end.callback(os.close, watcher := landlock.call("syscall", _PIDFD_GETFD, handle, descriptor, 0))
        confirm()
        return landlock.call("inotify_add_watch", watcher, opened, events & ~_IN_DONT_FOLLOW)


def _place_of(thread: int, descriptor: int) -> bytes:
    descriptor = ctypes.c_int(descriptor).value
    return b"/proc/%d/" % thread + (b"cwd" if descriptor == _AT_FDCWD else b"fd/%d" % descriptor)


def _path_at(thread: int, start: int, address: int) -> bytes:
    """Return the path in the child's memory, in a form that holds for the keeper."""
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        path = os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0]
    # The C library uses such a path when it must not follow a link.
    if path.startswith(b"/proc/self/"):
        path = b"/proc/%d/" % thread + path.removeprefix(b"/proc/self/")
    return path and os.path.join(_place_of(thread, start), path)


@contextlib.contextmanager
def _opened_inside(allowed: Sequence[str], path: bytes, flags: int = 0) -> Iterator[bytes]:
    """Open a path if it lies in an allowed folder.

    The same open file is checked and used, so no link can be swapped in.
    """
    descriptor = os.open(path, os.O_PATH | flags)
    try:
        opened = f"/proc/self/fd/{descriptor}"
        if not (os.readlink(opened) + "/").startswith(tuple(each + "/" for each in allowed)):
            raise PermissionError(errno.EPERM, "")
        yield opened.encode()
    finally:
        os.close(descriptor)
