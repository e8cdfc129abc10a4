"""Times the admin, the REST API, commands and chores at 1,000 tenants, 2,000 tools, 10,000 keys and a million calls.

    python -m bench.admin [--home FOLDER] [--size 10] [--only PATTERN]

A `--home` is kept, and used again. TOOLHUB_DATABASE_URL may name an empty PostgreSQL database.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

import django
import httpx2

from bench.servers import TOOLHUB, serving

TARGET_MS = 200
RUNS = 3
API_QUERIES = (
    "tenants/?search=999",
    "tenants/nobody/",
    "tools/?search=get_19_",
    "changes/?search=nothing",
    *(f"usage/?by={by}&days=30" for by in ("hour", "tenant", "tool")),
    "calls/?cursor=1000",
    "calls/?tenant=team-0500",
    "calls/?outcome=failed",
    "calls/?tool=none/such",
)
#: They leave the installation as it was, but for a deleted tenant. NEW stands for its slug.
API_WRITES = (
    ("POST", "tenants/", {"slug": "NEW", "tools": ["basics/*", "api0/*"], "roots": {"notes": {}}}),
    ("PATCH", "tenants/NEW/", {"approval": ["api0/get_0_1"]}),
    ("POST", "tenants/NEW/keys/", {}),
    ("POST", "tenants/NEW/roots/", {"name": "docs", "path": os.path.dirname(__file__)}),
    ("POST", "tenants/NEW/invitations/", {}),
    ("POST", "tenants/NEW/grants/", {"tools": ["api1/*"]}),
    ("POST", "tenants/NEW/grants/withdraw/", {"tools": ["api1/*"]}),
    ("POST", "tenants/NEW/try/", {"tool": "ping"}),
    ("DELETE", "tenants/NEW/", None),
    ("POST", "deleted-tenants/NEW/restore/", None),
    ("DELETE", "tenants/NEW/", None),
    *(("POST", "tenants/team-0000/grants/switch/", {"tools": ["*/*"], "enabled": on}) for on in (False, True)),
    *(("PATCH", "tenants/team-0000/grants/api0/get_0_1/", {"name": name}) for name in ("renamed", "")),
    *(("PATCH", "sources/api0/", {"prefix": prefix}) for prefix in ("x", "")),
    ("POST", "sources/api0/reload/", None),
)
COMMANDS = ("--help", "key list team-0500", "key list", "key create team-0500", "doctor", "export", "backup FILE")


def admin_addresses() -> list[str]:
    """Each page, for the largest tenant and its rows; then the filters that have the most to search."""
    from toolhub.admin.site import SITE, url
    from toolhub.models import Source, Tenant

    tenant, source = Tenant.objects.get(slug="team-0000"), Source.objects.get(name="api0")
    found = []
    for page in SITE.load_pages():
        rows = [source if model is Source else model.objects.order_by("pk").first() for model in page.models.values()]
        whole = all(rows) and len(rows) == page.route.count("<")
        if whole and not page.post_only and page.name not in ("export_calls", "download_root_file"):
            found.append(url(page.name, *rows))
    long_ago, lately = (f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M}" for days in (28, 0))
    filters = [
        {"tool": "api3/get_3_7"},
        {"tool": "none/such"},
        {"outcome": "failed"},
        {"key": tenant.keys.create(digest=f"unused {time.time()}").pk},
        {"since": long_ago},
        {"since": lately},
        {"until": long_ago},
        {"before": 1000},
    ]
    return [
        *found,
        url("index", days=30),
        url("tenant", tenant, days=30),
        url("tenants", page=20),
        url("keys", page=200),
        *(url(name, q="nothing") for name in ("tenants", "keys", "roots", "accounts")),
        url("grants", source="api0"),
        url("try_tool", tenant, tool="get_0_0"),
        url("changes", who="nobody"),
        *(url("calls", tenant=slug, **each) for slug in ("", tenant.slug) for each in filters),
    ]


def api_addresses() -> list[str]:
    """Each GET, for the largest tenant and its rows."""
    from toolhub.api.operations import all_operations

    values = {"tenant": "team-0000", "source": "api0", "path:tool": "get_0_1", "name": "files", "int:id": "1"}
    routes = [each.route for each in all_operations() if each.method == "GET"]
    filled = [re.sub(r"<(.*?)>", lambda match: values.get(match[1], "none"), each) for each in routes]
    return [f"/api/v1/{each}" for each in (*filled, *API_QUERIES)]


def time_requests(wanted: Callable[[str], object]) -> None:
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    from toolhub.services.actors import SYSTEM
    from toolhub.services.inputs.tenants import NewKey
    from toolhub.services.tenants.keys import create_key

    medians = []
    key = {"Authorization": f"Bearer {create_key(SYSTEM, None, NewKey()).token}"}
    with serving([TOOLHUB, "serve", "--port", "{port}"]) as server:
        browser = httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", headers=key, timeout=60)
        for role in ("platform", "tenant"):
            counter = Client(headers={"Host": "127.0.0.1", **key})
            counter.force_login(User.objects.get(username=role))
            browser.cookies = {name: each.value for name, each in counter.cookies.items()}
            browser.get("/admin/password_change/")
            print(f"\nAs a {role} admin, on {connection.vendor}\n{'first ms':>9}{'median ms':>10}{'queries':>8}")
            for address in admin_addresses() + (api_addresses() if role == "platform" else []):
                if not wanted(f"{role} {address}"):
                    continue
                replies = [browser.get(address) for _ in range(RUNS)]
                assert replies[0].status_code < 500, address
                if replies[0].is_success or address.endswith("/nobody/"):
                    times = [each.elapsed.total_seconds() * 1000 for each in replies]
                    with CaptureQueriesContext(connection) as queries:
                        counter.get(address)
                    medians.append(statistics.median(times))
                    print(f"{times[0]:9.0f}{medians[-1]:10.0f}{len(queries):8}  {address}", flush=True)
        slug = f"z{time.time_ns()}"
        for method, route, body in API_WRITES if wanted("writes") else ():
            given = body and {name: slug if value == "NEW" else value for name, value in body.items()}
            reply = browser.request(method, f"/api/v1/{route.replace('NEW', slug)}", json=given).raise_for_status()
            print(f"{reply.elapsed.total_seconds() * 1000:9.0f}{'':20}{method} {route}", flush=True)
        print(f"\nThe slowest median is {max(medians, default=0):.0f} ms; the target is {TARGET_MS} ms.")
        print(f"Peak resident {server.peak_megabytes():.0f} MB\n")


def time_work(wanted: Callable[[str], object], folder: str) -> None:
    from toolhub.services.installation.housekeeping import CLEANUPS

    run = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
    work = {
        f"command {each}": partial(run, [TOOLHUB, *each.replace("FILE", f"{folder}/backup").split()])
        for each in COMMANDS
    }
    for name, each in (work | {f"chore {cleanup.__name__}": cleanup for cleanup in CLEANUPS}).items():
        if wanted(name):
            began = time.monotonic()
            each()
            print(f"{(time.monotonic() - began) * 1000:9.0f}{'':20}{name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home")
    parser.add_argument("--size", type=int, default=1, help="times as many tenants, tools, keys and calls")
    parser.add_argument("--only", default="", help="such as 'platform /admin', /api, writes, command or chore")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="toolhub-bench-") as folder:
        os.environ.update(TOOLHUB_HOME=options.home or f"{folder}/home", DJANGO_SETTINGS_MODULE="toolhub_site.settings")
        django.setup()
        from bench.admin_data import fill
        from toolhub.services.installation.setup import prepare

        prepare()
        fill(options.size)
        wanted = re.compile(options.only).search
        time_requests(wanted)
        time_work(wanted, folder)


if __name__ == "__main__":
    main()
