"""An MCP endpoint's URL and key: checks them, and says in plain words why a request to it failed."""

import contextlib
import os
import re
from dataclasses import dataclass, field

import httpx2

from toolhub.terminal import ClientError

#: Toolhub writes to a waiting client every 15 seconds, so a longer silence than this is a lost connection.
_TIMEOUT = httpx2.Timeout(300, connect=10)
_TOOLHUBS_KEY = re.compile(r"th[a-z]_\w+")
_TENANTS_PATH = re.compile(r"/t/[^/]+/(mcp|sse)/?$")


@dataclass(frozen=True)
class Endpoint:
    url: httpx2.URL
    key: str = field(repr=False)

    @classmethod
    def of(cls, url: str, key: str) -> "Endpoint":
        key = key.strip().removeprefix("Bearer ")
        if not (key.isascii() and key.isprintable()):
            raise ClientError("The key holds characters that no key has. Copy it again.")
        with contextlib.suppress(httpx2.InvalidURL):
            parsed = httpx2.URL(url.strip())
            if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
                return cls(parsed, key)
        raise ClientError("Give a whole URL, such as http://127.0.0.1:8000/t/demo/mcp.")

    @classmethod
    def of_server(cls, url: str, key: str) -> "Endpoint":
        """Build a server's endpoint.

        The key defaults to TOOLHUB_KEY, but a tenant's key is never sent to other servers.
        """
        endpoint = cls.of(url, key or os.environ.get("TOOLHUB_KEY", ""))
        if not key and _TOOLHUBS_KEY.fullmatch(endpoint.key) and not _TENANTS_PATH.search(endpoint.url.path):
            return cls(endpoint.url, "")
        return endpoint

    def __str__(self) -> str:
        """Return the URL without the parts that may hold a secret."""
        return f"{self.url.scheme}://{self.url.netloc.decode()}{self.url.path}"

    def http_client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=_TIMEOUT,
            limits=httpx2.Limits(max_connections=None),
        )

    def why_failed(self, error: httpx2.HTTPError) -> str:
        reason = str(error).rstrip(".") or type(error).__name__
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return f"Cannot reach {self}: {reason}. Check the URL, and that the server runs."
        return f"Lost the connection to {self}: {reason}. A call that was under way may have run."

    def why_refused(self, status: int) -> str:
        if status == 401:
            problem = "refused the key" if self.key else "needs a key"
            if _TENANTS_PATH.search(self.url.path):
                return f"{self} {problem}. Set TOOLHUB_KEY to a valid key of this tenant."
            return f"{self} {problem}. It is not a tenant's URL, so give its key as --key."
        return f"{self} answered HTTP {status}, and not MCP. Check the URL, and that the server runs."
