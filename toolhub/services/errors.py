"""The errors that services raise. The admin, the API and the commands all show the same messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

FieldPath = tuple[str | int, ...]
current_place: ContextVar[FieldPath] = ContextVar("current_place", default=())


@dataclass(frozen=True)
class Problem:
    path: FieldPath
    message: str

    @property
    def field(self) -> str:
        return ".".join(map(str, self.path))

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.path else self.message


class ServiceError(Exception):
    def __init__(self, message: str, *path: str | int, more: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = [Problem(path, message), *more]

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Invalid(ServiceError):
    """The input is wrong."""


class Conflict(Invalid):
    """The input clashes with something that exists."""


class Forbidden(ServiceError):
    """The actor may see the thing, but not do this."""


class NotFound(ServiceError):
    """There is no such thing, or none that the actor may know of."""


class Unconfirmed(Exception):
    """A change was rolled back, because it loses something and its maker wants to be asked first."""

    def __init__(self, losses: Sequence[str]) -> None:
        super().__init__(*losses)
        self.losses = list(losses)


@contextmanager
def at(*path: str | int) -> Iterator[None]:
    """Place the block's problems under a field of a larger input."""
    outer = current_place.set((*current_place.get(), *path))
    try:
        yield
    except ServiceError as error:
        error.problems = [Problem((*path, *each.path), each.message) for each in error.problems]
        raise
    finally:
        current_place.reset(outer)
