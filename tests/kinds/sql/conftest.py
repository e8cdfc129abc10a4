"""The same small shop in each database. Its account may write, so only Toolhub's read-only mode stops a write."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import psycopg
import pytest

from tests.support.mariadb import MariaDB

PASSWORD = "s3cret-of-the-shop"
SHOP = [
    "CREATE TABLE customers (id integer PRIMARY KEY, name varchar(80) NOT NULL)",
    """CREATE TABLE orders (
        id integer PRIMARY KEY, customer integer, note text, FOREIGN KEY (customer) REFERENCES customers (id))""",
    "INSERT INTO customers VALUES (1, 'Ada'), (2, 'Zoë 李')",
    "CREATE TABLE numbers (n integer)",
    "INSERT INTO numbers VALUES " + ", ".join(f"({n})" for n in range(1000)),
]


@dataclass
class Database:
    dialect: str
    settings: dict
    #: A connection with every right, and the URL of its account.
    admin: Any
    admin_url: str = ""

    def rows(self, statement):
        with closing(self.admin.cursor()) as cursor:
            cursor.execute(statement)
            return [list(row) for row in cursor.fetchall()] if cursor.description else []

    def stock(self):
        for statement in SHOP:
            self.rows(statement)
        return self


@pytest.fixture(scope="session")
def mariadb():
    with MariaDB() as server:
        yield server


@pytest.fixture
def sqlite_shop(tmp_path):
    path = tmp_path / "shop.sqlite3"
    with closing(sqlite3.connect(path, isolation_level=None)) as admin:
        yield Database("sqlite", {"path": str(path)}, admin).stock()


@pytest.fixture
def postgres_shop(postgres):
    admin_url = postgres.new_database()
    name = admin_url.rpartition("/")[2]
    url = f"postgres://{name}:{PASSWORD}@127.0.0.1:{postgres.port}/{name}"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        database = Database("postgres", {"url": url, "allow_private_network": True}, admin, admin_url).stock()
        admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        admin.execute(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}; GRANT ALL ON SCHEMA public TO {name}")
        yield database


@pytest.fixture
def mysql_shop(mariadb):
    name = mariadb.new_database()
    address = f"127.0.0.1:{mariadb.port}/{name}"
    settings = {"url": f"mysql://{name}:{PASSWORD}@{address}", "allow_private_network": True}
    with mariadb.connect(name) as admin:
        admin.query(f"CREATE USER {name}@localhost IDENTIFIED BY '{PASSWORD}'")
        admin.query(f"GRANT ALL ON {name}.* TO {name}@localhost")
        yield Database("mysql", settings, admin, f"mysql://root@{address}").stock()


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def shop(request):
    return request.getfixturevalue(f"{request.param}_shop")


@pytest.fixture(params=["postgres", "mysql"])
def served_shop(request):
    return request.getfixturevalue(f"{request.param}_shop")


@pytest.fixture
def sql(make_source, make_tenant, connect):
    """Makes a source on a database, and answers a tenant's Endpoint, whose `rows` runs a free query."""

    def sql(database, **data):
        make_source("shop", kind="sql", **{"free_query": True, **database.settings, **data})
        host = connect(make_tenant(tools=["shop/*", "basics/*"]))
        host.rows = lambda statement: json.loads(host.call("run_query", sql=statement))["rows"]
        return host

    return sql
