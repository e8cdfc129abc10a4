"""PostgreSQL's messages: several commands in one write, and each row handed to a page as it arrives.

pg8000 logs in. Unlike libpq it takes a socket that is already checked, reads no password or certificate from
this machine, and lets a row be refused before it is read.
"""
# mypy: allow-untyped-calls

import struct
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
from pg8000 import converters, core
from pg8000.exceptions import InterfaceError

from toolhub.kinds.sql.config import MAX_ROW_BYTES
from toolhub.kinds.sql.network import Overflow
from toolhub.kinds.sql.pages import RowPage

#: A reader converts a column's text to its value.
Reader = Callable[[bytes], Any]

SYNC: bytes = core.SYNC_MSG
_CANCEL_REQUEST = struct.pack("!ii", 16, 80877102)
_ACKNOWLEDGEMENTS = {core.PARSE_COMPLETE, core.BIND_COMPLETE}
_HEAD = struct.Struct("!ci")
_SIZE = struct.Struct("!i")


def _number(text: bytes) -> Decimal | str:
    number = Decimal(text.decode())
    return number if number.is_finite() else text.decode()


def _array(read: Callable[[str], Any]) -> Reader:
    """Parse an array. One that does not start at 1 has its bounds in front, as in [0:1]={7,8}."""
    return lambda text: read(text[text.index(b"{") :].decode())


#: These are the types that JSON can hold exactly. The others stay as the server writes them.
_READERS: dict[int, Reader] = {
    **dict.fromkeys((converters.SMALLINT, converters.INTEGER, converters.BIGINT, converters.OID), int),
    **dict.fromkeys((converters.REAL, converters.FLOAT), float),
    **dict.fromkeys((converters.JSON, converters.JSONB), lambda text: msgspec.Raw(text.decode())),
    **dict.fromkeys(
        (converters.SMALLINT_ARRAY, converters.INTEGER_ARRAY, converters.BIGINT_ARRAY), _array(converters.int_array_in)
    ),
    **dict.fromkeys(
        (converters.TEXT_ARRAY, converters.VARCHAR_ARRAY, converters.NAME_ARRAY), _array(converters.string_array_in)
    ),
    converters.BOOLEAN: b"t".__eq__,
    converters.NUMERIC: _number,
}


def command(text: str, values: Sequence[Any] = (), *, rows: int = 0, described: bool = False) -> bytes:
    """Encode a command in the extended protocol, which takes only one statement.

    It stops after `rows`, unless that is 0.
    """
    texts = [None if each is None else _as_text(each).encode() for each in values]
    bound = b"".join(_SIZE.pack(-1) if each is None else _SIZE.pack(len(each)) + each for each in texts)
    return (
        preparation(text)
        + _message(core.BIND, struct.pack("!4xH", len(texts)) + bound + b"\0\0")
        + (_message(core.DESCRIBE, core.PORTAL + b"\0") if described else b"")
        + _message(core.EXECUTE, b"\0" + _SIZE.pack(rows))
    )


def preparation(text: str) -> bytes:
    """Encode the first step of a command alone, in which the server checks the statement without running it."""
    return _message(core.PARSE, b"\0%b\0\0\0" % text.encode())


class PostgresConnection(core.CoreConnection):
    def send(self, messages: bytes) -> None:
        self._sock.write(messages)
        self._sock.flush()

    def receive(self, page: RowPage | None = None, *, to_the_end: bool = False) -> int:
        """Read up to the next SYNC, and return the count of rows. The rows of a described command go to the page."""
        context: Any = core.Context("ROLLBACK")
        readers: Sequence[Reader] | None = None
        read, code = self._sock.read, b""
        while code != core.READY_FOR_QUERY:
            code, size = _HEAD.unpack(read(5))
            data = read(size - 4)
            if code in _ACKNOWLEDGEMENTS:
                continue
            if code != core.DATA_ROW:
                self.message_types[code](data, context)
                if code == core.ROW_DESCRIPTION and page is not None:
                    page.columns, readers = _columns(context)
            elif readers is not None and page is not None:
                fitted = page.add(_row(data, readers))
                # The server stops by itself at the limit on rows, but knows nothing of the one on bytes.
                if not (fitted or to_the_end or len(page) == page.max_rows):
                    raise Overflow
        if context.error:
            raise context.error
        return max(int(context.row_count), 0)

    def cancel_request(self) -> bytes:
        return _CANCEL_REQUEST + (self._backend_key_data or b"")

    def handle_NOTICE_RESPONSE(self, data: bytes, context: Any) -> None:
        """Drop a notice, since nobody reads them."""

    @property
    def _sock(self) -> Any:
        return self._limited

    @_sock.setter
    def _sock(self, stream: Any) -> None:
        self._limited = stream and _Limited(stream)


class _Limited:
    """A reader with a size limit. Each message is asked for whole, so its size is known before it is read."""

    def __init__(self, stream: Any) -> None:
        self._read, self.write, self.flush = stream.read, stream.write, stream.flush

    def read(self, size: int) -> Any:
        if not 0 <= size <= MAX_ROW_BYTES:
            raise Overflow
        data = self._read(size)
        if len(data) < size:
            raise InterfaceError("The connection has ended.")
        return data


def _message(code: bytes, body: bytes) -> bytes:
    return _HEAD.pack(code, len(body) + 4) + body


def _columns(context: Any) -> tuple[list[str], list[Reader]]:
    columns = context.columns or ()
    return [each["name"] for each in columns], [_READERS.get(each["type_oid"], bytes.decode) for each in columns]


def _row(data: bytes, readers: Sequence[Reader]) -> list[Any]:
    row: list[Any] = []
    end = 2
    for read in readers:
        (size,) = _SIZE.unpack_from(data, end)
        end += 4
        row.append(None if size < 0 else read(data[end : (end := end + size)]))
    return row


def _as_text(value: Any) -> str:
    if type(value) is str:
        return value
    if type(value) is list:
        return "{" + ",".join(map(_as_element, value)) + "}"
    return msgspec.json.encode(value).decode()


def _as_element(value: Any) -> str:
    if value is None or type(value) is list:
        return "NULL" if value is None else _as_text(value)
    return '"' + _as_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
