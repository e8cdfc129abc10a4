"""What describes a source, besides its kind's own settings."""

from toolhub.services.inputs.fields import Label, Prefix
from toolhub.services.inputs.parsing import Input


class SourceSettings(Input):
    """Any further fields are the settings of the kind."""

    kind: Label
    """The type of source. It cannot change."""
    prefix: Prefix = ""
    """Put before each tool's name, as `prefix_name`."""
    enabled: bool = True
    """A disabled source's tools are offered to nobody."""
