import pytest

from tests.support.processes import Installation


@pytest.fixture
def laptop(tmp_path):
    """A machine without an installation, on which a client must not make one."""
    yield Installation(TOOLHUB_HOME=tmp_path / "no-home")
    assert not (tmp_path / "no-home").exists()


@pytest.fixture
def journal(tmp_path):
    (path := tmp_path / "journal").touch()
    return path


@pytest.fixture
def acme(make_source, make_tenant, connect, journal):
    region = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    tools = {
        "echo": {},
        "wait": {"does": "wait"},
        "change": {"does": "wait", "read_only": False},
        "routed": {"input_schema": region},
    }
    make_source(tools=tools, journal=str(journal))
    return connect(make_tenant(tools=["basics/*", "probe/*"], instructions="Be brief."))
