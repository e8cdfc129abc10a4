"""The inputs for roots."""

import re
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field

from toolhub.contracts import Mark
from toolhub.guards.sandbox.patterns import Patterns
from toolhub.services.inputs.fields import REJECT_BOOL, Pattern, RootName, Text, matching
from toolhub.services.inputs.parsing import Input
from toolhub.wording import quoted


def _usable(patterns: list[str]) -> list[str]:
    Patterns(patterns)
    for each in patterns:
        # These are well formed, but would deny nothing that their writer meant.
        if re.search(r"(?<!\\)\{.*,.*\}", each):
            raise ValueError(f"{quoted(each)} has {{a,b}}, which .gitignore lacks. Give a pattern for each.")
        if re.search(r"\\[\w.]|\\$", each):
            raise ValueError(f"{quoted(each)} has a backslash. Write / between folders.")
    return patterns


Extension = Annotated[
    str,
    *matching(r"(\*?\.)?[\w+-][\w.+-]{0,29}", "Give one extension in each entry, such as 'md'."),
    AfterValidator(lambda text: text.lstrip("*.").casefold()),
]
ByteCount = Annotated[int, Field(ge=1, le=2**53), REJECT_BOOL]


class RootSettings(Input):
    main_fields: ClassVar = {"name": "docs", "path": "/srv/docs", "writable": "", "quota_bytes": "5 GB"}

    path: Text = ""
    """A folder on the server. Leave it out for a folder that Toolhub makes and keeps."""
    writable: bool = False
    """Whether tools may change its files."""
    deny: Annotated[list[Pattern], Field(max_length=200), AfterValidator(_usable)] = []
    """Paths to keep from tools, written as in .gitignore. .env files, private keys and .git are denied already."""
    extensions: Annotated[list[Extension], Field(max_length=200)] = []
    """If any are given, such as md and txt, tools see only files of these types."""
    max_file_bytes: Annotated[ByteCount | None, Mark.PLATFORM_ONLY] = None
    """The largest file that tools may read or write, in bytes."""
    quota_bytes: Annotated[ByteCount | None, Mark.PLATFORM_ONLY] = None
    """The most that it may hold, in bytes, counting whole disk blocks. A folder that Toolhub keeps defaults to 1 GB."""
    allow_overlap: Annotated[bool, Mark.PLATFORM_ONLY] = False
    """Lets other tenants' roots overlap this one even when either is writable."""


class NewRoot(RootSettings):
    name: RootName
    """What the model calls this folder."""
