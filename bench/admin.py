"""Times every admin page and API list, and counts queries, at 1,000 tenants, 2,000 tools and a million calls.

    python -m bench.admin [--home FOLDER] [--calls N] [--only TEXT]

A `--home` that is filled already is used again. TOOLHUB_DATABASE_URL may name an empty PostgreSQL database.
"""

import argparse
import os
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta

import django
import httpx2

from bench.servers import TOOLHUB, serving

TARGET_MS = 200
RUNS = 3
API_LISTS = (
    "tenants/",
    "tenants/?search=999",
    "tools/",
    "tools/?search=get_19_",
    "sources/",
    "tenants/team-0000/grants/",
    "changes/",
    "usage/?by=tool&days=30",
    "calls/",
    "calls/?cursor=1000",
    "calls/?tenant=team-0500",
    "calls/?outcome=failed",
    "calls/?tool=none/such",
)


def addresses() -> list[str]:
    """Each page, for the largest tenant and its rows; then the filters that have the most to search."""
    from toolhub.admin.parts import url
    from toolhub.admin.registry import PAGES
    from toolhub.models import Source, Tenant

    tenant, source = Tenant.objects.first(), Source.objects.get(name="api0")
    found = []
    for page in PAGES:
        rows = [source if model is Source else model.objects.order_by("pk").first() for model in page.models.values()]
        if all(rows) and len(rows) == page.route.count("<") and not page.post_only and page.name != "export_calls":
            found.append(url(page.name, *rows))
    long_ago = f"{datetime.now(UTC) - timedelta(days=28):%Y-%m-%dT%H:%M}"
    filters = [
        {"tenant": "team-0500"},
        {"tool": "api3/get_3_7"},
        {"tool": "none/such"},
        {"outcome": "failed"},
        {"key": tenant.keys.get().pk},
        {"since": long_ago},
        {"until": long_ago},
        {"tenant": tenant.slug, "tool": "none/such"},
        {"tenant": tenant.slug, "outcome": "failed"},
        {"tenant": tenant.slug, "until": long_ago},
        {"before": 1000},
    ]
    return [
        *found,
        url("index", days=30),
        url("tenant", tenant, days=30),
        url("tenants", page=20),
        url("grants", source="api0"),
        url("try_tool", tenant, tool="get_0_0"),
        url("changes", who="nobody"),
        *(url("calls", **each) for each in filters),
    ]


def measure(only: str) -> None:
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from toolhub.services.actors import SYSTEM
    from toolhub.services.keys import create_key

    worst = 0.0
    key = {"Authorization": f"Bearer {create_key(SYSTEM, None, {}).token}"}
    with serving([TOOLHUB, "serve", "--port", "{port}"]) as server:
        for role in ("platform", "tenant"):
            counter = Client(headers={"Host": "127.0.0.1", **key})
            counter.force_login(User.objects.get(username=role))
            cookies = {name: each.value for name, each in counter.cookies.items()}
            print(f"\nAs a {role} admin, on {connection.vendor}\n{'first ms':>9}{'median ms':>10}{'queries':>8}  page")
            with httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", cookies=cookies, timeout=60) as browser:
                browser.headers.update(key)
                browser.get("/admin/password_change/")
                lists = [f"/api/v1/{each}" for each in API_LISTS if role == "platform"]
                for address in (each for each in addresses() + lists if only in each):
                    replies = [browser.get(address) for _ in range(RUNS)]
                    if replies[0].status_code in (302, 403, 404):
                        continue
                    if replies[0].status_code == 400:
                        print(f"{'needs more than a row':>27}  {address}")
                        continue
                    replies[0].raise_for_status()
                    times = [each.elapsed.total_seconds() * 1000 for each in replies]
                    with CaptureQueriesContext(connection) as queries:
                        counter.get(address)
                    worst = max(worst, median := statistics.median(times))
                    print(f"{times[0]:9.0f}{median:10.0f}{len(queries):8}  {address}")
    print(f"\nThe slowest median is {worst:.0f} ms; the target is {TARGET_MS} ms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home")
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="pages whose address holds this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="toolhub-bench-") as folder:
        os.environ.update(TOOLHUB_HOME=options.home or folder, DJANGO_SETTINGS_MODULE="toolhub_site.settings")
        django.setup()
        from bench.admin_data import fill
        from toolhub.models import Tenant
        from toolhub.services.setup import prepare

        prepare()
        if not Tenant.objects.exists():
            began = time.monotonic()
            fill(options.calls)
            print(f"Filled in {time.monotonic() - began:.0f} s.")
        measure(options.only)


if __name__ == "__main__":
    main()
