"""What describes a root."""

from toolhub.services.inputs.fields import RootName, Text
from toolhub.services.inputs.parsing import Input


class RootSettings(Input):
    path: Text = ""
    """A folder on the server. Leave it out for a folder that Toolhub makes and keeps."""
    writable: bool = False
    """Whether tools may change its files."""


class NewRoot(RootSettings):
    name: RootName
    """What the model calls this folder."""
