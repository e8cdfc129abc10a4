import contextlib
import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhub.kinds.sql.statements import parse

PIECES = [
    "'",
    '"',
    "`",
    "\\",
    "--",
    "/*",
    "*/",
    "/*!",
    "#",
    "$$",
    "$a$",
    "E'",
    ":a",
    "::",
    ";",
    "\n",
    " ",
    "(",
    "?",
    "1",
]
awkward = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(awkward, awkward)
def test_text_and_comments_never_hold_a_parameter(text, comment):
    literal = text.replace("'", "''")
    statement = parse(f"SELECT '{literal}' /* {comment.replace('*/', '')} */, :value", "sqlite", read_only=True)

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        assert statement.parameters == ("value",)
        assert database.execute(statement.text, [7]).fetchall() == [(text, 7)]


@given(awkward, awkward, st.sampled_from(["sqlite", "postgres", "mysql"]))
def test_nothing_around_a_write_makes_it_a_read(before, after, dialect):
    with pytest.raises(ValueError, match=r"read|empty|one statement|by name"):
        parse(f"{before} DELETE FROM orders {after}", dialect, read_only=True)


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("postgres", "/* /* :a */ :b */ SELECT :c::int, x[1:n], :d, :c", "SELECT $1::int, x[1:n], $2, $1"),
        ("postgres", r"SELECT E'\' :a', '\', $q$ :b $q$, j ? :c; -- end", r"SELECT E'\' :a', '\', $q$ :b $q$, j ? $1"),
        ("postgres", "SELECT E'a' -- b\n '\\' :c', :d", "SELECT E'a' -- b\n '\\' :c', $1"),
        ("mysql", "SELECT '\\' :a', `:b`, 1--:c, @v := :c # :d", "SELECT '\\' :a', `:b`, 1--?, @v := ?"),
    ],
)
def test_each_dialect_quotes_in_its_own_way(dialect, text, expected):
    assert parse(text, dialect, read_only=True).text == expected
