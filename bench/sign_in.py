"""What members do, among many: signing in, refreshing, calling and reading their log; and the chores that follow."""

import argparse
import uuid
from datetime import timedelta

import httpx2
from django.db import connection, transaction
from django.utils import timezone

from bench.backlog import enter, median_ms, timed
from bench.hello import CALL
from bench.load import Target, load, summary
from bench.servers import HIGH_LIMIT, Toolhub
from tests.support.clients import Endpoint
from tests.support.sign_in import CALLBACK, CHALLENGE, VERIFIER

PASSWORD = "correct horse battery"
ROUNDS, SECONDS = 3, 1
#: At size 1. Each member has a host and a credential, and the log is all of one tenant.
MEMBERS, USED_TOKENS_OF_A_HOST, CALLS = 1000, 20, 200_000


def fill(size: int) -> None:
    from django.contrib.auth.models import User
    from oauth2_provider.models import Application

    from toolhub.guards.secrets import encryption
    from toolhub.models import ApiKey, Consent, Credential, Membership, Source, Tenant

    tenant, source, now, run = Tenant.objects.get(), Source.objects.first(), timezone.now(), connection.cursor().execute
    users = User.objects.bulk_create(User(username=f"person-{number}") for number in range(MEMBERS * size))
    members = Membership.objects.bulk_create(Membership(tenant=tenant, user=each) for each in users)
    keys = ApiKey.objects.bulk_create(ApiKey(tenant=tenant, user=each, digest=each.username) for each in users)
    client = Application.objects.create(name="Notebook", hash_client_secret=False)
    Consent.objects.bulk_create(
        Consent(key=each, client_id=client.client_id, code_digest=uuid.uuid4().hex, renewed_at=now) for each in keys
    )
    ciphertext = encryption.encrypt("v" * 1000)
    Credential.objects.bulk_create(
        Credential(source=source, tenant=tenant, membership=each, ciphertext=ciphertext) for each in members
    )
    counted = "WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {})"
    run(f"""{counted.format(USED_TOKENS_OF_A_HOST)}
        INSERT INTO oauth2_provider_refreshtoken
          (token, token_checksum, application_id, user_id, token_family, resource, created, updated, revoked)
        SELECT '', hex(randomblob(32)), {client.pk}, {users[0].pk}, token_family, '[]', datetime(), datetime(),
          datetime('now', -n || ' days') FROM counted, toolhub_consent""")
    run(f"""{counted.format(CALLS * size)}
        INSERT INTO toolhub_call (at, tenant_id, key_id, caller, tool, arguments, outcome, message, duration_ms, count)
        SELECT datetime(), {tenant.pk}, {keys[0].pk} + n % {len(keys)}, 'a', 'basics/ping', '{{}}', 'ok', '', 1, 1
        FROM counted""")


class Member:
    """Joins by an invitation, and registers a host."""

    def __init__(self, client: httpx2.Client, provisioning_key: str, resource: str) -> None:
        self.client, self.resource = client, resource
        headers = {"Authorization": f"Bearer {provisioning_key}"}
        link = client.post("/api/v1/tenants/bench/invitations/", json={}, headers=headers).json()["link"]
        client.get(link)
        self.submit(link, username="member", password=PASSWORD, password_again=PASSWORD)
        metadata = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
        self.client_id = client.post("/oauth/register", json=metadata).json()["client_id"]

    def submit(self, address: str, **form: str) -> httpx2.Response:
        return self.client.post(address, data=form | {"csrfmiddlewaretoken": self.client.cookies["csrftoken"]})

    def sign_in(self) -> None:
        asked = {"response_type": "code", "client_id": self.client_id, "resource": self.resource}
        asked |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        answer = self.submit(str(httpx2.URL("/me/authorize/", params=asked)), answer="allow", access="all")
        code = httpx2.URL(answer.headers["location"]).params["code"]
        self.fetch_tokens(grant_type="authorization_code", code=code, code_verifier=VERIFIER)

    def refresh(self) -> None:
        self.fetch_tokens(grant_type="refresh_token", refresh_token=self.issued["refresh_token"])

    def fetch_tokens(self, **form: str) -> None:
        answer = self.client.post("/oauth/token", data=form | {"client_id": self.client_id})
        self.issued = answer.raise_for_status().json()

    def refresh_and_call(self) -> None:
        self.refresh()
        Endpoint(self.resource, self.issued["access_token"]).call("ping")


def time_cleanups(toolhub: Toolhub, size: int) -> None:
    from oauth2_provider.models import RefreshToken

    from toolhub.models import Consent
    from toolhub.services.people.consents import expire_sign_ins

    with timed("Clearing sign-ins, with none due"):
        expire_sign_ins()
    long_ago = timezone.now() - timedelta(days=40)
    idle = Consent.objects.order_by("pk")[: MEMBERS * size // 10]
    Consent.objects.filter(pk__in=idle.values("pk")).update(renewed_at=long_ago)
    RefreshToken.objects.filter(token_family__in=idle.values("token_family")).update(revoked=long_ago)
    with timed("Clearing sign-ins, with a tenth due"):
        expire_sign_ins()
    with timed(f"toolhub secret rotate, {MEMBERS * size:,} credentials"):
        toolhub.run("secret", "rotate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1, help="times as many members, tokens, credentials and calls")
    size = parser.parse_args().size
    toolhub = Toolhub({"tenants": {"bench": {"tools": ["basics/*"], "rate_limit": HIGH_LIMIT}}})
    key, provisioning_key = toolhub.run("key", "create", "bench"), toolhub.run("key", "create", "--admin")
    enter(toolhub)
    with transaction.atomic():
        fill(size)
    with toolhub.serving() as server, httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", timeout=60) as client:
        targets = {"Key": Target(server.port, "/t/bench/mcp", key)}
        member = Member(client, provisioning_key, targets["Key"].url)
        for name, work in [
            ("Consent and first token", member.sign_in),
            ("Refresh", member.refresh),
            ("Refresh and first call", member.refresh_and_call),
            ("The Calls page of a member with few", lambda: client.get("/me/t/bench/calls/").raise_for_status()),
        ]:
            print(f"{name}: {median_ms(work, 15):.1f} ms", flush=True)
        targets["Token"] = Target(server.port, "/t/bench/mcp", member.issued["access_token"])
        # The first round warms up.
        rounds = [
            {name: load(each, *CALL, seconds=SECONDS) for name, each in targets.items()} for _ in range(ROUNDS + 1)
        ]
        for name in targets:
            run = summary([each[name] for each in rounds[1:]])
            print(f"{name}: {run.per_second:,.0f}/s (p99 {run.p99_ms:.1f} ms)")
        print(f"Peak resident, with the pages loaded: {server.peak_megabytes():.0f} MB")
    time_cleanups(toolhub, size)


if __name__ == "__main__":
    main()
