"""Runs a command with TOOLHUB_TEST_DATABASE_URL naming a PostgreSQL server that lives as long as it does."""

import os
import subprocess
import sys

from tests.support.servers import Postgres

if __name__ == "__main__":
    with Postgres() as postgres:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"TOOLHUB_TEST_DATABASE_URL": postgres.url()}))
