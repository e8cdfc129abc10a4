"""Bounds the bodies that reach Django, which copies each to a temporary file before it asks who sent it."""

from typing import Any

import msgspec

from toolhub.transport.asgi_types import Application, Receive, Scope, Send

MAX_BYTES = 32 * 2**20
#: The admin takes uploads into roots.
MAX_ADMIN_BYTES = 2**30


class _TooLarge(Exception):
    pass


class Bounded:
    def __init__(self, django: Application) -> None:
        self._django = django

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = MAX_ADMIN_BYTES if scope["path"].startswith("/admin/") else MAX_BYTES
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        size = 0

        async def counting() -> Any:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if max(size, declared) > limit:
                raise _TooLarge
            return message

        try:
            await self._django(scope, counting, send)
        except _TooLarge:
            problem = f"The request is larger than {limit // 2**20} MiB. Send less at a time."
            # The shape of the REST API's errors.
            error = {"code": "content_too_large", "message": problem, "problems": [{"field": "", "message": problem}]}
            await send(
                {"type": "http.response.start", "status": 413, "headers": [(b"content-type", b"application/json")]}
            )
            await send({"type": "http.response.body", "body": msgspec.json.encode(error)})
