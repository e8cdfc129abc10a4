"""Bounds how many programs one Toolhub process runs. When all slots are taken, the idlest program makes room."""

import asyncio
import threading
import time
from collections import Counter

from toolhub.contracts import Placement, ToolError

MAX_PROGRAMS = 100
#: One tenant cannot take every slot, even when all its programs are busy.
MAX_PROGRAMS_OF_TENANT = 75
#: Loading or testing a source does not compete with tenants, and has these slots of its own.
MAX_TRIALS = 25
#: A call waits this long for a slot when every program is busy.
QUEUE_SECONDS = 10
_POLL_SECONDS = 0.1

#: The running programs of each tenant, and the trials under None. Trials run on threads of their own.
_running: Counter[int | None] = Counter()
_lock = threading.Lock()


async def take(placement: Placement) -> None:
    """Take a slot, which `give_back` must return. Raise ToolError if none comes free."""
    deadline = time.monotonic() + QUEUE_SECONDS
    while not _try_to_take(placement.tenant_id):
        if time.monotonic() > deadline:
            raise ToolError("Too many hosted servers are busy just now. Try again shortly.")
        own_only = _running[placement.tenant_id] >= MAX_PROGRAMS_OF_TENANT
        if not await placement.events.stop_idlest_program(own_tenant_only=own_only):
            await asyncio.sleep(_POLL_SECONDS)


def give_back(placement: Placement) -> None:
    with _lock:
        _running[placement.tenant_id] -= 1


def _try_to_take(tenant_id: int | None) -> bool:
    with _lock:
        if tenant_id is None:
            is_free = _running[None] < MAX_TRIALS
        else:
            is_free = _running[tenant_id] < MAX_PROGRAMS_OF_TENANT and _running.total() - _running[None] < MAX_PROGRAMS
        _running[tenant_id] += is_free
        return is_free
