"""Finds the `:name` parameters of a statement, and tells a read from anything else.

The database is what enforces read-only. Looking at the first word keeps out the statements that
would switch its enforcement off, such as SET and COMMIT.
"""

import re
from dataclasses import dataclass
from typing import Literal

Dialect = Literal["sqlite", "postgres", "mysql"]

MAX_LENGTH = 100_000
_READS = ("SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN", "DESCRIBE", "DESC", "PRAGMA")

_COMMENTS = {
    "sqlite": r"--[^\n]*|/\*.*?(?:\*/|\Z)",
    # These comments nest, so `parse` finds their end.
    "postgres": r"--[^\r\n]*|/\*",
    # The server runs what stands in /*! */ and /*M! */, so they are not comments.
    "mysql": r"(?:--(?=[\x00-\x20]|\Z)|\#)[^\n]*|/\*(?!M?!).*?(?:\*/|\Z)",
}
#: PostgreSQL joins two strings that have only this between them, and the second keeps the escape rules of the first.
_NEXT_LINE = r"[ \t\f]*+(?:--[^\r\n]*+)?[\r\n](?:\s|--[^\r\n]*+)*+"
_QUOTED = {
    "sqlite": r"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?""",
    "postgres": rf"""[eE]'(?:[^'\\]|\\.|''|'{_NEXT_LINE}')*+'?|"""
    r"""'[^']*'?|"[^"]*"?|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)""",
    "mysql": r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|`[^`]*`?""",
}
#: SQLite numbers @name and $name too, so one would share its value with a :name.
_OTHER_PARAMETERS = {"sqlite": r"[?]|[@$]\w", "postgres": "[$][0-9]", "mysql": "[?]"}
_TOKENS = {
    dialect: re.compile(
        rf"(?P<comment>{_COMMENTS[dialect]})|(?:{_QUOTED[dialect]})"
        rf"|(?P<positional>{_OTHER_PARAMETERS[dialect]})"
        r"|(?<![\w:\]]):(?P<parameter>[^\W\d]\w*)|(?P<word>\w[\w$]*)|\S",
        re.DOTALL,
    )
    for dialect in _COMMENTS
}
_COMMENT_EDGE = re.compile(r"/\*|\*/")
#: MariaDB shows any account the hash of its own password, so these statements are refused.
_SHOWS_ACCOUNT = re.compile(r"SHOW (?:CREATE )?(?:GRANTS\b|USER\b|/ \*)", re.IGNORECASE)
#: A read that sets a variable or takes a lock leaves it in the session.
_LEAVES_STATE = re.compile(r":=|_lock|last_insert_id|setseed", re.IGNORECASE)
_PLACEHOLDERS = {"sqlite": "?{}", "postgres": "${}", "mysql": "?"}


@dataclass(frozen=True, slots=True)
class Statement:
    #: The statement, with the database's own placeholders.
    text: str
    #: The name of the value for each placeholder.
    parameters: tuple[str, ...]
    read_only: bool
    #: This is True when a caller wrote the statement, and not an admin.
    free: bool = False
    #: The parameters of LIMIT and OFFSET.
    counts: frozenset[str] = frozenset()
    #: The database only checks the statement's syntax, tables and columns, and does not run it.
    prepare_only: bool = False
    #: The session is reset afterwards. Only a plain read that no caller wrote does without.
    needs_reset: bool = True


class NotARead(ValueError):
    """A statement that had to be read-only is of some other sort."""


def parse(text: str, dialect: Dialect, *, read_only: bool, free: bool = False) -> Statement:
    """Parse a statement. Raise ValueError with a message that is fit to show."""
    if "\0" in text:
        raise ValueError("The statement holds a NUL character. Remove it.")
    tokens = _tokens(text, dialect)
    while tokens and tokens[-1][0] == ";":
        tokens.pop()
    if not tokens:
        raise ValueError("The statement is empty.")
    if any(token[0] == ";" for token in tokens):
        raise ValueError("Give one statement: there is another after a ';'.")
    if any(token["positional"] for token in tokens):
        raise ValueError("Parameters go by name, as in :id, and in no other way.")
    if read_only:
        first = next((token[0].upper() for token in tokens if token[0] != "("), "")
        if first not in _READS or any(token[0].upper() == "INTO" for token in tokens):
            raise NotARead("The statement must be a read, such as SELECT, WITH or EXPLAIN, without INTO.")
    if free and dialect == "mysql" and _SHOWS_ACCOUNT.match(" ".join(token[0] for token in tokens)):
        raise ValueError("SHOW GRANTS, SHOW CREATE USER and SHOW with /*! */ are refused: they can show a password.")

    names: list[str] = []
    numbers: dict[str, int] = {}
    counts = set()
    pieces, position = [], tokens[0].start()
    for index, token in enumerate(tokens):
        if name := token["parameter"]:
            before = [each[0].upper() for each in tokens[max(index - 3, 0) : index]]
            if before[-1:] in (["LIMIT"], ["OFFSET"]) or before[::2] == ["LIMIT", ","]:
                counts.add(name)
            if dialect == "mysql" or name not in numbers:
                names.append(name)
                numbers[name] = len(names)
            pieces += [text[position : token.start()], _PLACEHOLDERS[dialect].format(numbers[name])]
            position = token.end()
    pieces.append(text[position : tokens[-1].end()])
    needs_reset = free or not read_only or bool(_LEAVES_STATE.search(text))
    return Statement("".join(pieces), tuple(names), read_only, free, frozenset(counts), needs_reset=needs_reset)


def _tokens(text: str, dialect: Dialect) -> list[re.Match[str]]:
    tokens, position = [], 0
    while token := _TOKENS[dialect].search(text, position):
        position = token.end()
        if token["comment"] is None:
            tokens.append(token)
        elif dialect == "postgres" and token[0] == "/*":
            position = _end_of_nested_comment(text, position)
    return tokens


def _end_of_nested_comment(text: str, start: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)
