import subprocess

import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.support.processes import TOOLHUB
from tests.support.servers import free_port
from toolhub_site.settings import environment

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HOME", "~no-such-user/toolhub"),
        ("PUBLIC_URL", "http://[tools"),
        ("PUBLIC_URL", "https://tools.example:https"),
        ("PUBLIC_URL", "https://ada:secret@tools.example"),
        ("REDIS_URL", "redis://:secret@cache:port"),
        ("DATABASE_URL", "sqlite:////no/such/folder/db"),
        ("DATABASE_URL", "sqlite://:memory:"),
        ("DATABASE_URL", "postgres://ada:secret@db"),
    ],
)
def test_a_variable_that_cannot_work_is_refused_at_the_start(name, value, monkeypatch, tmp_path):
    monkeypatch.setenv("TOOLHUB_HOME", str(tmp_path))
    monkeypatch.setenv(f"TOOLHUB_{name}", value)
    with pytest.raises(ImproperlyConfigured, match=f"{name}|the database") as refusal:
        environment.database(environment.home()), environment.public_url(), environment.redis_url()
    assert "secret" not in str(refusal.value)


def test_the_public_url_is_written_as_a_browser_would(monkeypatch):
    monkeypatch.setenv("TOOLHUB_PUBLIC_URL", "HTTPS://Tools.Example:443/")
    assert environment.public_url() == "https://tools.example"


def test_a_dead_database_is_one_line_with_the_cause(fresh):
    url = f"postgres://ada:hidden-word@127.0.0.1:{free_port()}/toolhub"
    [line] = fresh.run("key", "list", check=False, TOOLHUB_DATABASE_URL=url).stderr.splitlines()
    assert "Connection refused" in line
    assert "hidden-word" not in line


def test_a_reader_that_leaves_early_gets_no_traceback(installation):
    done = subprocess.run(f"'{TOOLHUB}' key list | true", shell=True, env=installation.environment, capture_output=True)
    assert done.stderr == b""
