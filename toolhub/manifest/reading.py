"""Reads a manifest file, and places each problem at its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from toolhub.formats.documents import Document, DocumentError, Place, read_document
from toolhub.manifest.entries import Manifest
from toolhub.schemas.shapes import Shape
from toolhub.services.errors import Invalid, Problem, ServiceError
from toolhub.services.inputs.parsing import parse, shape_of

MAX_BYTES = 32 * 2**20


class ManifestFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        #: Where relative paths start.
        self.folder = path.absolute().parent
        self._document = self._read()
        if self._document.value is None:
            raise Invalid(f"{path} is empty. A manifest holds `sources` and `tenants`.")
        with self.placing_problems():
            self.manifest = parse(Manifest, self.as_meant(self._document.value, Manifest))

    @contextmanager
    def placing_problems(self) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            error.problems = [
                Problem((), f"{self._at(self._document.line_of(each.path))}: {each}") for each in error.problems
            ]
            raise

    def as_meant(self, value: Any, model: type[BaseModel], *place: str) -> Any:
        """Undo YAML's guesses: where the model wants text, `2024` and `010` stay as written.

        Empty fields are left out.
        """
        return self._as_meant(value, shape_of(model), place)

    def _as_meant(self, value: Any, shape: Shape | None, place: Place) -> Any:
        if shape is None:
            return value
        if isinstance(value, list):
            return [self._as_meant(each, shape.items, (*place, index)) for index, each in enumerate(value)]
        if isinstance(value, dict):
            named = shape.properties
            return {
                name: self._as_meant(each, named.get(name, shape.other_properties), (*place, name))
                for name, each in value.items()
                if each is not None or name not in named or "null" in named[name].types
            }
        if value is None:
            return {} if shape.types == {"object"} else None
        if "string" in shape.types and shape.types.isdisjoint({"boolean"} if type(value) is bool else {"integer"}):
            return self._document.spellings.get(place, value)
        return value

    def _read(self) -> Document:
        try:
            with self._path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise DocumentError(f"The file is larger than {MAX_BYTES // 2**20} MiB.")
            return read_document(content)
        except OSError as error:
            raise Invalid(f"Cannot read {self._path}: {error.strerror}.") from None
        except DocumentError as error:
            raise Invalid(f"{self._at(error.line)}: {error}") from None

    def _at(self, line: int | None) -> str:
        return f"{self._path}, line {line}" if line else str(self._path)
