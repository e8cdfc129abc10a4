"""Calls the file tools in this process, for properties that take thousands of calls."""

import asyncio
import contextlib
import tempfile
from pathlib import Path
from unittest.mock import Mock

from toolhub.contracts import CallContext, Principal, Root, ToolError
from toolhub.kinds.files.tools import tools


class Folder:
    def __init__(self, path, **settings):
        self.path = path
        root = Root(id=0, name="r", path=path, writable=True, **settings)
        self.context = CallContext(Principal(id="test", name="test", tenant_id=0), [root], Mock(), Mock())

    def call(self, tool, /, **arguments):
        return asyncio.run(tools.functions[tool](self.context, **arguments))

    def attempt(self, tool, /, **arguments):
        """The answer or the error."""
        try:
            return self.call(tool, **arguments)
        except ToolError as error:
            return str(error)


@contextlib.contextmanager
def temporary_folder():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name).resolve()


def make_files(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def contents_of(folder):
    return {str(each.relative_to(folder)): each.is_file() and each.read_bytes() for each in folder.rglob("*")}
