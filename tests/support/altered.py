"""A real server with something changed from inside, such as a limit that would take too long to reach."""

from tests.support.environments import PYTHON
from tests.support.processes import Process


def serve_after(installation, code):
    script = f"import django\ndjango.setup()\n{code}\nfrom toolhub_site.cli import main\nmain()"
    environment = installation.environment | {"DJANGO_SETTINGS_MODULE": "toolhub_site.settings"}
    server = Process([PYTHON, "-Pc", script, "serve", "--port", "0"], environment)
    installation.processes.append(server)
    server.url = server.wait_for(r"(http://127\.0\.0\.1:\d+)")[1]
    return server
