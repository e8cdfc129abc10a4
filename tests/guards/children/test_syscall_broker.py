import os
import socket
import struct
import sys
import threading

import pytest

from toolhub.guards.children import seccomp, syscall_broker

pytestmark = [pytest.mark.once, pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has these.")]


@pytest.mark.parametrize("still_waits", [True, False])
def test_nothing_is_done_in_the_name_of_a_thread_whose_number_has_passed_on(tmp_path, monkeypatch, still_waits):
    """A number cannot be made to come round again, so a pipe and a stand-in play the kernel's part."""
    (path := tmp_path / "file").touch(0o600)
    listener, kernel = os.pipe()
    os.write(kernel, b".")

    def ioctl(fd, operation, data):
        if operation == syscall_broker.RECEIVE:
            os.read(listener, 1)
            os.close(kernel)
            call = (seccomp.number_of("fchmod"), file.fileno(), 0o700)
            return struct.pack("=QI4xi12x2Q32x", 1, threading.get_native_id(), *call)
        if not still_waits:
            raise FileNotFoundError
        return data

    ours, theirs = socket.socketpair()
    with ours, theirs, path.open() as file:
        socket.send_fds(theirs, [b"."], [listener])
        monkeypatch.setattr(syscall_broker.fcntl, "ioctl", ioctl)
        syscall_broker.serve(ours, {"read": [], "write": [str(tmp_path)]})
    os.close(listener)
    assert path.stat().st_mode & 0o777 == (0o700 if still_waits else 0o600)
