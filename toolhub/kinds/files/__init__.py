"""The built-in source `files`: tools on a tenant's roots."""

from typing import Annotated

from pydantic import Field

from toolhub.contracts import CallContext, Root, ToolError
from toolhub.kinds.files import listing, reading, search
from toolhub.spelling import quoted
from toolhub.toolset import BuiltIn, Toolset

tools = Toolset()

RootName = Annotated[str | None, Field(description="A root's name; default: the first.")]
Folder = Annotated[str, Field(description="Relative to the root; default: all of it.")]


def _root(context: CallContext, name: str | None) -> Root:
    if not context.roots:
        raise ToolError("This tenant has no roots. Ask an admin to add one.")
    for root in context.roots:
        if not name or root.name == name:
            return root
    names = ", ".join(root.name for root in context.roots)
    raise ToolError(f"There is no root {quoted(name or '')}. The roots are: {names}.")


@tools.tool(read_only=True)
async def get_base_dir(context: CallContext, root: RootName = None) -> str:
    """Name the roots (folders) that the file tools can use. Paths are relative to a root."""
    default = _root(context, None)
    return "\n".join(
        f"{each.name}: {'writable' if each.writable else 'read-only'}{' (default)' * (each is default)}"
        for each in ([_root(context, root)] if root else context.roots)
    )


@tools.tool(read_only=True)
async def list_files(
    context: CallContext,
    path: Folder = "",
    recursive: Annotated[bool, Field(description="Default: true.")] = True,
    max_results: Annotated[int, Field(ge=1, le=5000, description="Default 200, at most 5000.")] = 200,
    root: RootName = None,
) -> str:
    """List files and folders, sorted by path. Folders end in '/'."""
    return await context.in_thread(listing.list_files, _root(context, root), path, recursive, max_results)


@tools.tool(read_only=True)
async def read_file(
    context: CallContext,
    path: Annotated[str, Field(description="Relative to the root.")],
    start_line: Annotated[int, Field(ge=1, description="From 1.")] = 1,
    end_line: Annotated[int | None, Field(ge=1, description="Inclusive; default: 200 lines.")] = None,
    root: RootName = None,
) -> str:
    """Read a text file as numbered lines ('12: text')."""
    return await context.in_thread(reading.read_file, context, _root(context, root), path, start_line, end_line)


@tools.tool(read_only=True)
async def search_in_files(
    context: CallContext,
    keyword: Annotated[str, Field(min_length=1, max_length=1000, description="Literal text on one line.")],
    path: Folder = "",
    case_sensitive: Annotated[bool, Field(description="Default: false.")] = False,
    max_hits: Annotated[int, Field(ge=1, le=1000, description="Default 100, at most 1000.")] = 100,
    root: RootName = None,
) -> str:
    """Find the lines that hold a keyword. Answers 'path:12: text' lines in path order."""
    query = search.Query(keyword, case_sensitive, max_hits)
    return await context.in_thread(search.search, context, _root(context, root), path, query)


class Files(BuiltIn):
    title = "Files"
    toolset = tools


KIND = Files
