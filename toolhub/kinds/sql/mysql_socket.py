"""The socket that PyMySQL is given, which refuses a packet that is too large before it is read."""

import io
import socket
import ssl
from dataclasses import dataclass
from typing import Self

from pymysql.constants import CR

from toolhub.kinds.sql.config import MAX_ROW_BYTES

#: This is the packet COM_RESET_CONNECTION, for which PyMySQL has no method.
_RESET = b"\x01\x00\x00\x00\x1f"


class BoundedSocket:
    """A socket, and the file that reads it.

    PyMySQL reads a result to its end, even after the connection is lost, unless the server sends an error. So a
    result that is given up, too large or cut off ends here with an error packet.
    """

    def __init__(self, connected: socket.socket) -> None:
        self._use(connected)
        self._packet = io.BytesIO()
        self._number = 0
        #: Once this has the code of an error, nothing more is read from the server.
        self.failure = 0

    def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        self._file.close()
        self._use(context.wrap_socket(self._socket, server_hostname=host))

    def reset_session(self) -> None:
        """Roll back, and drop the session's settings, variables and locks."""
        self.sendall(_RESET)
        if self._next_packet()[4:5] != b"\0":
            raise ConnectionResetError

    def makefile(self, mode: str) -> Self:
        return self

    def read(self, size: int) -> bytes:
        data = self._packet.read(size)
        while len(data) < size:
            self._packet = io.BytesIO(self._next_packet())
            data += self._packet.read(size - len(data))
        return data

    def sendall(self, data: bytes) -> None:
        self._number = data[3]
        self._socket.sendall(data)

    def settimeout(self, seconds: float | None) -> None:
        self._socket.settimeout(seconds)

    def close(self) -> None:
        self._file.close()
        self._socket.close()

    def _use(self, connected: socket.socket) -> None:
        self._socket, self._file = connected, connected.makefile("rb")

    def _next_packet(self) -> bytes:
        """Return a packet with its header, which is three bytes of size and one of sequence number."""
        try:
            if not self.failure and len(header := self._file.read(4)) == 4:
                size = int.from_bytes(header[:3], "little")
                if size > MAX_ROW_BYTES:
                    self.failure = CR.CR_NET_PACKET_TOO_LARGE
                elif len(body := self._file.read(size)) == size:
                    self._number = header[3]
                    return header + body
        except OSError:
            pass
        self.failure = self.failure or CR.CR_SERVER_LOST
        self._number = (self._number + 1) % 256
        error = b"\xff%b#HY000The result was not read." % self.failure.to_bytes(2, "little")
        return bytes([len(error), 0, 0, self._number]) + error


@dataclass(frozen=True)
class BoundedTls:
    """A TLS context whose sockets stay bounded."""

    context: ssl.SSLContext

    def wrap_socket(self, bounded: BoundedSocket, server_hostname: str) -> BoundedSocket:
        bounded.start_tls(self.context, server_hostname)
        return bounded
