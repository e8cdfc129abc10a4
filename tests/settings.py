"""The product's settings, on a home folder and a database that exist only for this run.

TOOLHUB_TEST_DATABASE_URL names a PostgreSQL server to run on in place of SQLite.
"""

import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="toolhub-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith("TOOLHUB_") and not name.startswith("TOOLHUB_TEST_")]:
    del os.environ[_name]
os.environ["TOOLHUB_HOME"] = _home
os.environ["TOOLHUB_DATABASE_URL"] = os.environ.get("TOOLHUB_TEST_DATABASE_URL", "")

from toolhub_site.settings import *  # noqa: E402, F403
from toolhub_site.settings import DATABASES  # noqa: E402

# A database that the servers which tests start can open too.
_database = DATABASES["default"]
_database["TEST"] = {"NAME": _database["NAME"] if "sqlite" in _database["ENGINE"] else f"toolhub_test_{os.getpid()}"}
