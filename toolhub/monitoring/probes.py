"""Serves `/healthz`, `/readyz` and `/metrics`, under any host name, since probes connect by address."""

import asyncio
import json
from typing import Any

from django.db import Error as DatabaseError

from toolhub.calls.job_execution import running_hub
from toolhub.guards.fairness.threads import STRANGERS, current_tenant
from toolhub.guards.secrets import tokens
from toolhub.runtime.hub import Hub
from toolhub.services.installation.disk_space import disks

PATHS = frozenset(f"/{name}{slash}" for name in ("healthz", "readyz", "metrics") for slash in ("", "/"))
_JSON = b"application/json"

_Answer = tuple[int, bytes, bytes]


async def answer(scope: Any, send: Any) -> None:
    async with running_hub() as hub:
        current_tenant.set(STRANGERS)
        match scope["path"].strip("/"):
            case "healthz":
                status, content_type, body = _json(200, status="alive")
            case "readyz":
                status, content_type, body = await _readiness(hub)
            case _:
                status, content_type, body = await _metrics(hub, dict(scope["headers"]).get(b"authorization", b""))
    headers = [(b"content-type", content_type), (b"cache-control", b"no-store")]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def _readiness(hub: Hub) -> _Answer:
    """A server is ready when it can store a call. What stops only some calls leaves it ready, but degraded."""
    if hub.draining:
        return _json(503, status="stopping")
    full = [disk for disk in await asyncio.to_thread(disks) if disk.full]
    # SQLite can go on for a while in the room that its journal already has.
    if any(disk.holds_database for disk in full):
        return _json(503, status="unready", disk="full")
    if not await hub.log.is_writable():
        return _json(503, status="unready", database="unwritable")
    if not hub.snapshots.fresh:
        return _json(503, status="unready", database="unreachable")
    faults = ({"disk": "full"} if full else {}) | ({} if hub.bus.healthy else {"redis": "unreachable"})
    return _json(200, status="degraded" if faults else "ready", **faults)


async def _metrics(hub: Hub, authorization: bytes) -> _Answer:
    from toolhub.monitoring import metrics

    token = authorization.decode("latin-1").partition(" ")[2].strip()
    try:
        if not (token.startswith(tokens.PROVISIONING_PREFIX) and await hub.database.run(metrics.opens_metrics, token)):
            return _json(
                401, error="Send a platform's provisioning key as a bearer token. Make one: toolhub key create --admin"
            )
        return (
            200,
            metrics.CONTENT_TYPE,
            await hub.database.run(metrics.exposition, hub.bus.healthy if hub.bus.shared else None),
        )
    except DatabaseError:
        return _json(503, error="Toolhub cannot reach its database.")


def _json(code: int, /, **content: str) -> _Answer:
    return code, _JSON, json.dumps(content).encode()
