import pytest

from tests.support.clients import Endpoint
from toolhub.models import Source

MANIFEST = """
sources:
  probe: {kind: probe, token: "${PROBE_TOKEN}"}
tenants:
  acme:
    roots:
      docs: {path: docs}
    tools: [basics/ping, files/*, probe/*]
"""


@pytest.mark.once
def test_apply_and_key_create_make_a_working_tenant_on_an_empty_home(fresh, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("text")
    (manifest := tmp_path / "toolhub.yaml").write_text(MANIFEST)
    assert "created tenant acme" in fresh.run("apply", manifest, PROBE_TOKEN="value").stdout
    assert fresh.run("apply", manifest, PROBE_TOKEN="value").stdout == "No changes.\n"
    [token] = fresh.run("key", "create", "acme", "--tools", "ping", "files/read_file").stdout.splitlines()
    host = Endpoint(f"{fresh.serve().url}/t/acme/mcp", token)
    assert set(host.tools()) == {"ping", "read_file"}
    assert host.call("read_file", path="a.txt") == "1: text"


def test_a_manifest_that_fails_changes_nothing(installation, tmp_path):
    (manifest := tmp_path / "toolhub.yaml").write_text(MANIFEST)
    done = installation.run("apply", manifest, check=False, PROBE_TOKEN="value")
    assert done.returncode == 1
    assert "tenants.acme.roots.docs.path: There is no folder" in done.stderr
    assert not Source.objects.filter(name="probe").exists()


@pytest.mark.once
def test_an_export_is_utf8_whatever_the_terminal(installation, make_tenant, tmp_path):
    make_tenant(slug="acme")
    (manifest := tmp_path / "toolhub.yaml").write_text("tenants: {acme: {name: Société}}", "utf-8")
    assert r"Soci\xe9t\xe9" in installation.run("apply", manifest, PYTHONIOENCODING="ascii").stdout
    assert "name: Société" in installation.run("export", PYTHONIOENCODING="ascii").stdout
