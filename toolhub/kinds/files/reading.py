"""Reads a range of a file's lines."""

from toolhub.contracts import CallContext, Root, ToolError
from toolhub.guards import sandbox
from toolhub.kinds.files.text import Reply, lines_of
from toolhub.spelling import quoted

DEFAULT_LINES = 200
MAX_LINE_CHARACTERS = 5000


def read_file(context: CallContext, root: Root, path: str, start: int, end: int | None) -> str:
    if end is not None and end < start:
        raise ToolError("end_line is before start_line. Give an end_line at or after it.")
    reply = Reply(DEFAULT_LINES if end is None else end - start + 1)
    number = 0
    with sandbox.open_path(root, path) as file:
        if file.is_folder:
            raise ToolError(f"{quoted(path)} is a folder. Use list_files to see what it holds.")
        for number, line in enumerate(lines_of(file.fd), 1):
            context.checkpoint()
            if number < start:
                continue
            if end is not None and number > end:
                break
            if len(line) > MAX_LINE_CHARACTERS:
                line = f"{line[:MAX_LINE_CHARACTERS]} [line cut; search_in_files shows any part of it]"
            if not reply.add(f"{number}: {line}"):
                return reply.text(f"Cut after line {number - 1}. Go on with start_line={number}.")
    if 0 < number < start:
        raise ToolError(f"The file has {number} lines. Give a start_line from 1 to {number}.")
    return reply.text() or "The file is empty."
