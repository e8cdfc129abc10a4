"""Keeps a sign-in's access token fresh. A refresh token may be good only once, so processes take turns with it."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import msgspec
from django.db import Error as DatabaseError
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from toolhub.contracts import Config, ToolError
from toolhub.guards.outbound.oauth.config import SignInConfig
from toolhub.guards.outbound.oauth.sign_ins import REQUEST_SECONDS, SignIn, SignInEnded, ask_for_tokens
from toolhub.guards.secrets import encryption
from toolhub.models import Credential, Installation
from toolhub.runtime.database import DatabaseExecutor
from toolhub.runtime.snapshots import CredentialSnapshot

#: This lease is longer than a renewal can take. After it, the process that held it is taken to be dead.
_TURN = timedelta(seconds=2 * REQUEST_SECONDS)
_POLL_SECONDS = 0.05
_STORE_SECONDS = 120
#: Sources are also opened where no hub runs, to load their tools.
_database = DatabaseExecutor("sign-ins", threads=2)


class StoredToken:
    def __init__(self, credential: CredentialSnapshot | None, config: Config, source: str, link: str) -> None:
        assert isinstance(config, SignInConfig)
        self.advice = f"The source '{source}' needs a new sign-in. Sign in at {link} and try again."
        self.recent: Sequence[str] = ()
        self.on_change: Callable[[], None] = lambda: None
        self._id = credential.id if credential else 0
        self._config = config
        self._held: SignIn | None = None
        self._renewing: asyncio.Task[None] | None = None
        if credential:
            self._hold(opened(credential.ciphertext))

    async def get(self, refused: str = "") -> str:
        if self._held is None:
            raise ToolError(self.advice)
        if self._held.due or self._held.access_token == refused:
            if self._renewing is None or self._renewing.done():
                self._renewing = asyncio.create_task(self._renew(self._held))
                self._renewing.add_done_callback(lambda task: task.cancelled() or task.exception())
            # If the renewal were cancelled with the call, the old refresh token would be used up and the new one
            # lost.
            await asyncio.shield(self._renewing)
        return self._held.access_token

    def _hold(self, sign_in: SignIn) -> None:
        self._held = sign_in
        self.recent = (sign_in.access_token, sign_in.refresh_token, *self.recent[:4])
        self.on_change()

    async def _renew(self, stale: SignIn) -> None:
        while True:
            ciphertext = await _database.run(_read, self._id)
            if ciphertext is None:
                raise ToolError(self.advice)
            stored = opened(ciphertext)
            if stored != stale and not stored.due:
                return self._hold(stored)
            if await _database.run(_take_turn, self._id, ciphertext):
                return await self._spend(stored)
            await asyncio.sleep(_POLL_SECONDS)

    async def _spend(self, stored: SignIn) -> None:
        if stored.client_id == self._config.oauth_client_id:
            stored = msgspec.structs.replace(stored, client_secret=self._config.oauth_client_secret)
        renewed, lapsed = None, False
        try:
            if not stored.refresh_token:
                lapsed = stored.due
                raise ToolError(self.advice)
            grant = {"grant_type": "refresh_token", "refresh_token": stored.refresh_token}
            renewed = await ask_for_tokens(self._config, stored, grant)
        except SignInEnded:
            lapsed = True
            raise ToolError(self.advice) from None
        else:
            self._hold(renewed)
        finally:
            # The old refresh token is used up, so keep trying to store the new one while the database is down.
            for _ in range(_STORE_SECONDS if renewed else 1):
                with contextlib.suppress(DatabaseError):
                    await _database.run(end_turn, self._id, renewed, lapsed)
                    break
                await asyncio.sleep(1)


def opened(ciphertext: str) -> SignIn:
    return msgspec.json.decode(encryption.decrypt(ciphertext), type=SignIn)


def _read(pk: int) -> str | None:
    return Credential.objects.filter(pk=pk, lapsed=False).values_list("ciphertext", flat=True).first()


def _take_turn(pk: int, ciphertext: str) -> bool:
    free = Q(renewing_until=None) | Q(renewing_until__lt=Now())
    row = Credential.objects.filter(free, pk=pk, ciphertext=ciphertext, lapsed=False)
    return bool(row.update(renewing_until=Now() + _TURN))


def end_turn(pk: int, renewed: SignIn | None, lapsed: bool) -> None:
    changes: dict[str, Any] = {"renewing_until": None, "lapsed": lapsed}
    with transaction.atomic():
        if renewed:
            # A rotation of the secret key holds this lock, and would otherwise write the old tokens back.
            like = Installation.objects.select_for_update().get().key_check
            changes["ciphertext"] = encryption.encrypt(msgspec.json.encode(renewed).decode(), like=like)
        Credential.objects.filter(pk=pk).update(**changes)
