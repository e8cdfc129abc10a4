"""Looks up the keys and access tokens that are not cached, all that are waiting in one batch.

An unknown key belongs to no tenant, so no fair share can hold back a flood of them. In a batch they cost almost
nothing, and a real key waits for at most the batch under way and its own.
"""

import asyncio
from collections.abc import Collection
from datetime import datetime

from toolhub.models import ApiKey
from toolhub.runtime.database import TIMEOUT_SECONDS, DatabaseExecutor

#: A key and, for an access token that stands for it, when the token expires.
Found = tuple[ApiKey | None, datetime | None]
_DIGESTS_IN_A_QUERY = 900


class KeyLookups:
    def __init__(self) -> None:
        self._executor = DatabaseExecutor("keys", timeout=TIMEOUT_SECONDS)
        self._waiting: set[str] = set()
        self._next_batch: asyncio.Task[dict[str, Found]] | None = None
        self._turn = asyncio.Lock()

    async def find(self, digest: str) -> Found:
        """It is always read after it was asked for, so a key that was just made is found."""
        self._waiting.add(digest)
        if self._next_batch is None:
            self._next_batch = asyncio.create_task(self._read_batch())
        return (await asyncio.shield(self._next_batch)).get(digest, (None, None))

    async def _read_batch(self) -> dict[str, Found]:
        async with self._turn:
            digests, self._waiting, self._next_batch = list(self._waiting), set(), None
            found: dict[str, Found] = {}
            for start in range(0, len(digests), _DIGESTS_IN_A_QUERY):
                found |= await self._executor.run(_read_keys, digests[start : start + _DIGESTS_IN_A_QUERY])
            return found

    def close(self) -> None:
        self._executor.close()


def _read_keys(digests: Collection[str]) -> dict[str, Found]:
    keys = ApiKey.objects.select_related("tenant", "user").filter(provisioning=False).order_by()
    found: dict[str, Found] = {key.digest: (key, None) for key in keys.filter(digest__in=digests)}
    if others := set(digests) - found.keys():
        # This is not imported above, because serving local folders starts without this application.
        from oauth2_provider.models import AccessToken

        tokens = AccessToken.objects.filter(token_checksum__in=others)
        for digest, family, ends in tokens.values_list("token_checksum", "refresh_token__token_family", "expires"):
            found[digest] = keys.filter(consent__token_family=family).first() if family else None, ends
    return found
