"""Makes this release's backup, which every later one must open: `python -m tests.releases.make`.

Its secret key, key and secrets guard nothing but this fixture.
"""

import tempfile
from pathlib import Path

from tests.support.clients import Endpoint
from tests.support.processes import Installation
from toolhub import __version__

FOLDER = Path(__file__).parent

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        installation = Installation(TOOLHUB_HOME=home, USER="maintainer", LOGNAME="maintainer")
        installation.run("apply", FOLDER / "toolhub.yaml", PORT="81", TOKEN="fixture-value")
        token = installation.run("key", "create", "acme", "--name", "fixture").stdout.strip()
        server = installation.serve("--demo")
        host = Endpoint(f"{server.url}/t/acme/mcp", token)
        for text in ("first", "second"):
            host.call("write_file", path="note.txt", content=text)
        installation.stop()
        Path(home, "fixture_key").write_text(token)
        installation.run("backup", FOLDER / f"{__version__}.tar.gz")
