"""The built-in source `files`: tools on a tenant's roots."""

from toolhub.kinds.files.tools import tools
from toolhub.toolset import BuiltIn


class Files(BuiltIn):
    title = "Files"
    toolset = tools


KIND = Files
