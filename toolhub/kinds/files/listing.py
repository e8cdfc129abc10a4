"""Lists a folder."""

from toolhub.contracts import Root, ToolError
from toolhub.guards import sandbox
from toolhub.kinds.files.text import Reply, shown_name
from toolhub.spelling import quoted


def list_files(root: Root, path: str, recursive: bool, max_results: int) -> str:
    reply = Reply(max_results)
    with sandbox.open_path(root, path) as folder:
        if not folder.is_folder:
            raise ToolError(f"{quoted(path)} is a file. Use read_file to read it.")
        for entry in sandbox.walk(folder, recursive=recursive):
            if not reply.add(shown_name(entry.path) + "/" * entry.is_folder):
                return reply.text(
                    f"Cut after {len(reply.lines)} entries. For more, raise max_results, "
                    "give a subfolder as path, or set recursive to false."
                )
    return reply.text() or "The folder is empty."
