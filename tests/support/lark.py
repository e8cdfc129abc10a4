"""A stand-in for Lark's token and message endpoints, written from their documentation."""

import json
from urllib.parse import parse_qs, urlsplit

from tests.support.web import WebService, reply

APP = {"app_id": "cli_a1b2c3d4", "app_secret": "the-app-secret"}
RECIPIENTS = {"email": "ada@example.com", "chat_id": "oc_team"}


def refusal(code, message="", status=400, **headers):
    return reply({"code": code, "msg": message}, status, **headers)


class Lark(WebService):
    """`before` holds replies to give in place of sending a message; `after`, replies to give having sent it."""

    def __init__(self):
        super().__init__(self._answer)
        self.tokens, self.issued, self.lifetime = set(), 0, 7200
        self.before, self.after = [], []
        self._by_uuid = {}

    @property
    def settings(self):
        return {"kind": "lark", "base_url": self.url, "allow_private_network": True, **APP}

    @property
    def delivered(self):
        return list(self._by_uuid.values())

    def _answer(self, request):
        if request.method != "POST" or request.headers["content-type"] != "application/json; charset=utf-8":
            return reply(b"404 page not found", 404)
        target = urlsplit(request.target)
        if target.path == "/open-apis/auth/v3/tenant_access_token/internal":
            return self._token(request)
        if target.path == "/open-apis/im/v1/messages":
            return self.before.pop(0) if self.before else self._message(request, parse_qs(target.query))
        return reply(b"404 page not found", 404)

    def _token(self, request):
        if request.json != APP:
            return refusal(10014, "app secret invalid", status=200)
        self.issued += 1
        self.tokens.add(token := f"t-issued-token-{self.issued}")
        return reply({"code": 0, "msg": "ok", "tenant_access_token": token, "expire": self.lifetime})

    def _message(self, request, query):
        message = request.json
        if request.headers["authorization"].removeprefix("Bearer ") not in self.tokens:
            return refusal(99991663, "Invalid access token for authorization.")
        if not isinstance(message["content"], str) or len(message.get("uuid", "")) > 50:
            return refusal(230001, "Your request contains an invalid request parameter.")
        if RECIPIENTS.get(query["receive_id_type"][0]) != message["receive_id"]:
            return refusal(230034, "The receive_id is invalid.")
        if len(request.body) > {"text": 150, "interactive": 30}[message["msg_type"]] * 1024:
            return refusal(230025, "The length of the message content reaches its limit.")
        sent = {"to": message["receive_id"], "type": message["msg_type"], "content": json.loads(message["content"])}
        uuid = message.get("uuid") or object()
        self._by_uuid.setdefault(uuid, sent)
        data = {"message_id": f"om_{list(self._by_uuid).index(uuid)}"}
        return self.after.pop(0) if self.after else reply({"code": 0, "msg": "success", "data": data})
