import time

from django.db import connection
from django.test.utils import CaptureQueriesContext

from toolhub.admin.site import SITE, url
from toolhub.runtime.log.entries import LogEntry
from toolhub.runtime.log.storing import store
from toolhub.services.inputs.tenants import NewKey
from toolhub.services.tenants import keys


def test_a_list_makes_no_more_queries_for_more_rows(admin, platform, make_tenant, make_source):
    def grow(name):
        make_source(name)
        tenant = make_tenant(tools=[f"{name}/*"], roots={"docs": {}})
        key = keys.create_key(platform, tenant, NewKey()).key
        store([LogEntry(time.time(), tenant.pk, key.pk, "ci", f"{name}/echo", "{}", "ok")], (), ())

    def queries(page):
        with CaptureQueriesContext(connection) as made:
            assert admin.get(url(page.name)).status_code == 200
        return len(made)

    grow("a")
    grow("b")
    few = {page.name: queries(page) for page in SITE.load_pages() if page.nav}
    for name in "cdef":
        grow(name)
    # It may make fewer: the dashboard counts the queued jobs only until a worker is up.
    assert [page.name for page in SITE.load_pages() if page.nav and queries(page) > few[page.name]] == []
