import pytest


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "app/src").mkdir(parents=True)
    (tmp_path / "app/src/main.py").write_text("import os\nprint('Needle')\n")
    (tmp_path / "app/a.txt").write_text("needle (1)\n")
    (tmp_path / "app2").mkdir()
    (tmp_path / "app2/x").write_text("outside needle\n")
    return tmp_path / "app"


@pytest.fixture
def files_with(make_tenant, connect, folder):
    """The Endpoint of a new tenant whose root `app` has these settings."""

    def files_with(**settings):
        return connect(make_tenant(tools=["files/*"], roots={"app": {"path": str(folder), **settings}}))

    return files_with


@pytest.fixture
def files(files_with):
    return files_with(writable=True)
