"""Makes a POST happen once. A double click or a reload gets the first one's response, from any replica.

Django masks its CSRF token afresh for each form that it renders. So two requests with the same token and the same
content are the same form, sent twice.
"""

import asyncio
import functools
import hashlib
import json
import time
from collections.abc import Callable, Coroutine
from typing import Any, cast

import msgspec
from asgiref.sync import sync_to_async
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH

from toolhub.guards.secrets import tokens
from toolhub.services.people import submissions
from toolhub.web.sealing import seal, unseal

WAIT_SECONDS = 60
_POLL_SECONDS = 0.1


class AlreadySent(Exception):
    """A request is a repeat, and the first one's response is not to be had."""


class _Response(msgspec.Struct):
    status: int
    headers: dict[str, str]
    content: bytes
    #: These are the levels and texts of the messages for the next page.
    notices: list[tuple[int, str]]
    #: This is the session that the request began, if it logged someone in.
    session_key: str | None


def uninterrupted(view: Callable[..., HttpResponseBase]) -> Callable[..., Coroutine[Any, Any, HttpResponseBase]]:
    """Let a POST run to its end when its browser hangs up, as it does at a second click or a reload."""

    @functools.wraps(view)
    async def run(http: HttpRequest, **parameters: Any) -> HttpResponseBase:
        work = asyncio.ensure_future(sync_to_async(view)(http, **parameters))
        try:
            return await (asyncio.shield(work) if http.method == "POST" else work)
        except asyncio.CancelledError:
            await asyncio.wait([work])
            raise

    return run


def respond_once(http: HttpRequest, respond: Callable[[], HttpResponseBase]) -> HttpResponseBase:
    if len(http.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
        return respond()
    # The fingerprint is never stored. It is the key to the response, which may show a new key or password.
    fingerprint = _fingerprint(http)
    digest, deadline = tokens.digest(fingerprint), time.monotonic() + WAIT_SECONDS
    while first := submissions.claim(digest):
        if first.response is not None:
            return _replay(http, unseal(first.response, fingerprint))
        if time.monotonic() > deadline:
            raise AlreadySent("This form was already sent, and is still being worked on. Reload to see its result.")
        connection.close()
        time.sleep(_POLL_SECONDS)
    session_key = http.session.session_key
    try:
        response = respond()
    except BaseException:
        submissions.finish(digest, "")
        raise
    if response.status_code < 400 and isinstance(response, HttpResponse):
        submissions.finish(digest, seal(_record(http, response, session_key), fingerprint))
    else:
        submissions.release(digest)
    return response


def _fingerprint(http: HttpRequest) -> str:
    files = [(name, [_file_digest(each) for each in uploads]) for name, uploads in http.FILES.lists()]
    sent = [http.user.pk, http.get_full_path(), list(http.POST.lists()), files]
    return hashlib.sha256(json.dumps(sent).encode()).hexdigest()


def _file_digest(upload: object) -> tuple[str | None, str]:
    file, digest = cast("UploadedFile[Any]", upload), hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    file.seek(0)
    return file.name, digest.hexdigest()


def _record(http: HttpRequest, response: HttpResponse, old_session_key: str | None) -> bytes:
    notices = _queue_messages(http, []) if "Location" in response else []
    session_key = http.session.session_key if http.session.session_key != old_session_key else None
    if session_key:
        # A repeat may read the session before the middleware has saved it.
        http.session.save()
    recorded = _Response(response.status_code, dict(response.items()), response.content, notices, session_key)
    return msgspec.msgpack.encode(recorded)


def _replay(http: HttpRequest, recorded: bytes | None) -> HttpResponse:
    if recorded is None:
        raise AlreadySent("This form was already sent, so nothing more was done. Its result is no longer kept.")
    first = msgspec.msgpack.decode(recorded, type=_Response)
    if first.session_key:
        # A browser drops the first response of a double click, and the session's cookie with it.
        http.session = type(http.session)(first.session_key)
        http.session.modified = True
    _queue_messages(http, first.notices)
    return HttpResponse(first.content, status=first.status, headers=first.headers)


def _queue_messages(http: HttpRequest, more: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Add to the messages for the next page, and return them all. Reading them uses them up, so they are put back."""
    waiting = [(each.level, str(each.message)) for each in messages.get_messages(http)]
    notices = list(dict.fromkeys([*waiting, *more]))
    for level, text in notices:
        messages.add_message(http, level, text)
    return notices
