import pytest
from django.core.management import call_command

from tests.support.processes import PROJECT
from toolhub.models import Tenant


@pytest.mark.parametrize(
    ("name", "slug", "tool"), [("first.yaml", "acme", "write_file"), ("shared-api.yaml", "south", "our_invoices")]
)
def test_an_example_makes_a_working_tenant(platform, connect, monkeypatch, name, slug, tool):
    monkeypatch.setenv("BILLING_TOKEN", "a-token")
    call_command("apply", str(PROJECT / "examples" / name))
    assert tool in connect(Tenant.objects.get(slug=slug)).tools()
