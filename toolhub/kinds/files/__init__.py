"""The built-in source `files`: tools and resources on a tenant's roots."""

from collections.abc import Sequence
from dataclasses import replace

from toolhub.contracts import CallContext, JsonObject, Preview, ToolError, ToolSpec
from toolhub.contracts.toolset import BuiltIn
from toolhub.kinds.files import resources, search
from toolhub.kinds.files.index import upkeep
from toolhub.kinds.files.reviews import Previewed
from toolhub.kinds.files.roots import root_named
from toolhub.kinds.files.threads import Lane, run_read
from toolhub.kinds.files.tools import tools

#: These tools call `Review.confirm` before they change anything, so it is safe to run them for a preview.
_REVIEWED = frozenset({"write_file", "edit_file", "make_folder", "move_file", "copy_file", "delete_file"})


class Files(BuiltIn):
    title = "Files"
    toolset = tools

    async def is_slow(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> bool:
        root = root_named(context, arguments.get("root"))
        estimate = await Lane.WALKS.run(context, search.estimate, context, root, arguments)
        if estimate.wants_build:
            await upkeep.ask_for_build(context, root)
        return not estimate.quick

    async def preview(self, tool: ToolSpec, arguments: JsonObject, context: CallContext) -> Preview | str:
        if tool.name in _REVIEWED:
            try:
                await self.run(tool, arguments, replace(context, previewing=True))
            except Previewed as stopped:
                return stopped.preview
        return ""

    async def run_maintenance(self, name: str, arguments: JsonObject, context: CallContext) -> str:
        return await upkeep.build_in_child(context, root_named(context, arguments["root"]))

    async def resource_page(
        self, tool: ToolSpec, context: CallContext, cursor: str
    ) -> tuple[Sequence[JsonObject], str]:
        return await Lane.WALKS.run(context, resources.page, context, cursor)

    async def list_resource_templates(self, tool: ToolSpec, context: CallContext) -> Sequence[JsonObject]:
        return resources.templates(context)

    @classmethod
    def claim_on(cls, tool: ToolSpec, uri: str) -> float:
        """The reading tool claims a file's URI.

        The listing tool claims the URI template, because completing that reveals the names of files.
        """
        return uri.startswith(resources.PREFIX) and tool.lists_resources == (uri == resources.TEMPLATE)

    async def read_resource(self, tool: ToolSpec, uri: str, context: CallContext) -> JsonObject:
        if tool.lists_resources:
            raise ToolError("This is a template. Fill in a root and a path.")
        return {"contents": await run_read(context, resources.read, context, uri)}

    async def complete(self, tool: ToolSpec, params: JsonObject, context: CallContext) -> JsonObject:
        if not tool.lists_resources:
            return await super().complete(tool, params, context)
        return {"completion": await Lane.WALKS.run(context, resources.completion, context, params)}


KIND = Files
