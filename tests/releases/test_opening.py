import tarfile
from pathlib import Path

import pytest
import yaml

from tests.support.clients import Endpoint
from toolhub import __version__

FOLDER = Path(__file__).parent
pytestmark = pytest.mark.once


@pytest.mark.parametrize("version", sorted({__version__, *(each.name[:-7] for each in FOLDER.glob("*.tar.gz"))}))
@pytest.mark.parametrize("way", ["toolhub restore", "tar"])
def test_what_a_release_stored_opens_whole(fresh, tmp_path, version, way):
    if way == "tar":
        with tarfile.open(FOLDER / f"{version}.tar.gz") as archive:
            archive.extractall(tmp_path / "home", filter="data")
    else:
        fresh.run("restore", FOLDER / f"{version}.tar.gz")
    server = fresh.serve(TOOLHUB_LOG_DAYS="0")
    host = Endpoint(f"{server.url}/t/acme/mcp", (tmp_path / "home/fixture_key").read_text())
    assert "Password" not in server.output
    assert host.call("read_file", path="note.txt") == "1: second"
    # The short secret is not masked, which shows that secrets are decrypted.
    assert host.call("leak").endswith("a:81")
    assert list(host.tools()["invoice"]["inputSchema"]["properties"]) == ["id"]
    assert "waiting for approval" in host.call("delete_file", path="note.txt")
    assert yaml.safe_load(fresh.run("export").stdout)["tenants"]["acme"]["daily_quota"] == 1000
    logged = "print(Call.objects.filter(tool='files/write_file', outcome='ok').count())"
    assert fresh.run("shell", "-v0", "-c", logged).stdout == "2\n"


def test_the_migrations_match_the_models(fresh):
    fresh.run("makemigrations", "--check", "--dry-run")
