"""`hello` with an access token beside a key, and how long a refresh takes."""

import base64
import hashlib
import statistics
import time

import httpx2

from bench.hello import CALL
from bench.load import Target, load, summary
from bench.servers import HIGH_LIMIT, Toolhub

CALLBACK, VERIFIER, PASSWORD = "http://127.0.0.1/callback", "v" * 50, "correct horse battery"
ROUNDS, SECONDS, REFRESHES = 3, 2, 200


def sign_in(client: httpx2.Client, provisioning_key: str, resource: str) -> tuple[str, dict]:
    """Join by an invitation and allow a host. Answers its client id and its tokens."""

    def submit(address: str, **form: str) -> httpx2.Response:
        client.get(address).raise_for_status()
        return client.post(address, data=form | {"csrfmiddlewaretoken": client.cookies["csrftoken"]})

    headers = {"Authorization": f"Bearer {provisioning_key}"}
    link = client.post("/api/v1/tenants/bench/invitations/", json={}, headers=headers).json()["link"]
    submit(link, username="member", password=PASSWORD, password_again=PASSWORD)
    metadata = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
    client_id = client.post("/oauth/register", json=metadata).json()["client_id"]
    challenge = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
    asked = {"response_type": "code", "client_id": client_id, "resource": resource}
    asked |= {"code_challenge": challenge, "code_challenge_method": "S256"}
    answer = submit(str(httpx2.URL("/me/authorize/", params=asked)), answer="allow", access="all")
    code = httpx2.URL(answer.headers["location"]).params["code"]
    form = {"grant_type": "authorization_code", "client_id": client_id, "code": code, "code_verifier": VERIFIER}
    return client_id, client.post("/oauth/token", data=form).json()


def main() -> None:
    toolhub = Toolhub({"tenants": {"bench": {"tools": ["basics/*"], "rate_limit": HIGH_LIMIT}}})
    key, provisioning_key = toolhub.run("key", "create", "bench"), toolhub.run("key", "create", "--admin")
    with toolhub.serving() as server, httpx2.Client(base_url=f"http://127.0.0.1:{server.port}") as client:
        targets = {"Key": Target(server.port, "/t/bench/mcp", key)}
        client_id, issued = sign_in(client, provisioning_key, targets["Key"].url)
        targets["Token"] = Target(server.port, "/t/bench/mcp", issued["access_token"])
        # The first round warms up.
        rounds = [
            {name: load(each, *CALL, seconds=SECONDS) for name, each in targets.items()} for _ in range(ROUNDS + 1)
        ]
        for name in targets:
            run = summary([each[name] for each in rounds[1:]])
            print(f"{name}: {run.per_second:,.0f}/s (p99 {run.p99_ms:.1f} ms)")
        times = []
        for _ in range(REFRESHES):
            form = {"grant_type": "refresh_token", "client_id": client_id, "refresh_token": issued["refresh_token"]}
            began = time.perf_counter()
            issued = client.post("/oauth/token", data=form).raise_for_status().json()
            times.append(time.perf_counter() - began)
        print(f"Refresh: median {statistics.median(times) * 1000:.1f} ms")
        print(f"Peak resident, with the pages loaded: {server.peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
