"""Changes a file's mode on a confined child's behalf, and only where the child may write.

Landlock does not control `chmod`, with which a child could open Toolhub's home to others or lock Toolhub out of it.
Installers need the call, so the filter hands it to the keeper.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import select
import socket
import stat
import struct
from collections.abc import Sequence

from toolhub.guards.children import seccomp

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_REQUEST, _RESPONSE = struct.Struct("=QI4xi12x6Q"), struct.Struct("=Qqi4x")
_AT_FDCWD = -100
_PATH_MAX = 4096


def serve(channel: socket.socket, writable: Sequence[str]) -> None:
    """Answer until no confined process is left. The child sends its filter's listener on `channel`."""
    for listener in socket.recv_fds(channel, 1, 1)[1]:
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            # The process that asked may be gone at any moment.
            with contextlib.suppress(OSError):
                request_id, process, number, *arguments = _REQUEST.unpack(
                    fcntl.ioctl(listener, _RECEIVE, bytes(_REQUEST.size))
                )
                error = 0
                try:
                    _change(*_wish(process, number, arguments), writable)
                except OSError as failure:
                    error = failure.errno or errno.EPERM
                except OverflowError:
                    error = errno.EFAULT
                fcntl.ioctl(listener, _SEND, _RESPONSE.pack(request_id, 0, -error))


def _wish(process: int, number: int, arguments: Sequence[int]) -> tuple[bytes, int]:
    """The file, by a path that holds for the keeper, and the mode."""
    own = b"/proc/%d/" % process
    if number == seccomp.number_of("chmod"):
        arguments = [_AT_FDCWD, *arguments]
    descriptor = ctypes.c_int(arguments[0]).value
    start = own + (b"cwd" if descriptor == _AT_FDCWD else b"fd/%d" % descriptor)
    if number == seccomp.number_of("fchmod"):
        return start, arguments[1]
    with open(own + b"mem", "rb", buffering=0) as memory:
        path = os.pread(memory.fileno(), _PATH_MAX, arguments[1]).partition(b"\0")[0]
    # The C library takes this way when it must not follow a link.
    if path.startswith(b"/proc/self/"):
        path = own + path.removeprefix(b"/proc/self/")
    return path and os.path.join(start, path), arguments[2]


def _change(path: bytes, mode: int, writable: Sequence[str]) -> None:
    # What is checked and what is changed are one open file, so no link can be swapped in between.
    descriptor = os.open(path, os.O_PATH)
    try:
        opened, status = f"/proc/self/fd/{descriptor}", os.fstat(descriptor)
        place = os.readlink(opened) + "/"
        inside = any(place.startswith(each + "/") for each in writable)
        # Under root, the keeper has rights that the child gave up.
        if not inside or stat.S_ISCHR(status.st_mode) or status.st_uid != os.geteuid():
            raise PermissionError(errno.EPERM, "")
        os.chmod(opened, mode & 0o7777)
    finally:
        os.close(descriptor)
