import re

import pytest

from tests.support.processes import eventually

TOOLS = {
    "read": {"does": "wait", "slow": True},
    "write": {"does": "wait", "slow": True, "read_only": False},
    "echo": {},
}


class Journal:
    """What the probe source has done, in any process."""

    def __init__(self, path):
        self.path = path

    def count(self, line):
        return self.path.read_text().splitlines().count(line) if self.path.exists() else 0

    def wait_for(self, line, times=1, seconds=30):
        eventually(lambda: self.count(line) >= times, seconds)


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal")


@pytest.fixture
def slow_tenant(make_source, make_tenant, journal):
    """Makes tenants with the slow tools `read` and `write`, which wait for `seconds`."""
    make_source(tools=TOOLS, journal=str(journal.path))
    return lambda **data: make_tenant(tools=["basics/*", "probe/*"], **data)


@pytest.fixture
def job_of():
    """Calls a tool that must answer with a job id, and answers the id."""
    return lambda host, tool, **arguments: re.search(r'get_job with job_id "(job_\w+)"', host.call(tool, **arguments))[
        1
    ]
