"""Models of whole sources, from which the API's document and the manifest's schema are made."""

import functools
import operator
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from toolhub.kinds import get_kind, kind_names
from toolhub.services.inputs.sources import SourceSettings


@cache
def source_models(base: type[SourceSettings] = SourceSettings) -> dict[str, type[BaseModel]]:
    """Return a model for each kind, with the fields of `base` and the kind's own. This imports every kind."""
    return {name: source_model(name, base) for name in kind_names() if not get_kind(name).built_in}


def any_source(base: type[SourceSettings] = SourceSettings) -> Any:
    return functools.reduce(operator.or_, source_models(base).values())


@cache
def source_model(name: str, base: type[SourceSettings] = SourceSettings) -> type[BaseModel]:
    kind = get_kind(name)
    only_this: Any = Literal[name]
    return create_model(
        f"{name.title().replace('_', '')}Source",
        __base__=(kind.config_type, base),
        __doc__=kind.title,
        kind=(only_this, Field(description=base.model_fields["kind"].description)),
    )
