"""The program of a compute pool's child process. It runs one function after another until its socket closes."""

import contextlib
import importlib
import marshal
import os
import resource
import signal
import socket
import struct
import sys
import traceback
from typing import Any

#: Each message is preceded by its length.
HEADER = struct.Struct("!Q")
RETURNED, REFUSED, FAILED = range(3)


def encode(message: Any) -> bytes:
    """Marshal keeps every JSON value as it is, NaN included. Version 2 is the quickest, as it tracks no identities."""
    return marshal.dumps(message, 2)


def main(memory_bytes: int) -> None:
    # On a busy machine, the server's event loop goes first.
    os.nice(5)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The limit is refused on macOS, and where a lower one is already set.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    with socket.socket(fileno=sys.stdin.fileno()).makefile("rwb") as parent:
        while header := parent.read(HEADER.size):
            reply = _answer(*marshal.loads(parent.read(*HEADER.unpack(header))))
            parent.writelines((HEADER.pack(len(reply)), reply))
            parent.flush()


def _answer(module: str, name: str, arguments: tuple[Any, ...], seconds: float) -> bytes:
    try:
        function = getattr(importlib.import_module(module), name)
        # SIGPROF has no handler, so the kernel ends the process when the time is up, even inside native code.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        return encode((RETURNED, function(*arguments)))
    except ValueError as error:
        return encode((REFUSED, str(error)))
    except (MemoryError, RecursionError):
        os._exit(1)
    except Exception as error:
        # The exception's message is left out, because it may repeat a secret.
        return encode((FAILED, "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
