"""Forms made from a JSON Schema: of a service's input, of a kind's settings, or of a tool's arguments."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from django.utils.safestring import SafeString
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from toolhub.contracts import JsonObject
from toolhub.schemas.fixed_arguments import split
from toolhub.services.changes import provided
from toolhub.services.errors import FieldPath, NotFound, Problem, ServiceError, Unconfirmed
from toolhub.services.inputs.parsing import parse
from toolhub.web.forms.fields import ABSENT, Field, as_text
from toolhub.web.forms.labels import with_labels
from toolhub.web.forms.markup import markup
from toolhub.web.forms.merging import Baseline, Clash, clashes, digest_of, merge
from toolhub.web.forms.reading import Reader
from toolhub.web.forms.schemas import schema_of, settable
from toolhub.web.forms.sizes import unit_of, with_unit
from toolhub.web.parts import card, hidden, join, note
from toolhub.web.requests import PageRequest
from toolhub.wording import quoted

_T = TypeVar("_T")
_InputT = TypeVar("_InputT", bound=BaseModel)
_TOO_OLD = "This page is too old to tell what you changed. Compare it with a fresh copy before you save again."
_NEW_ARGUMENTS = (
    "The tool's arguments changed since you opened the page, so nothing was saved. "
    "These fields now show what is stored. Check them, and save again."
)


class Form:
    """A form for any JSON Schema. It only converts text to values. The service or the tool validates them."""

    def __init__(
        self,
        schema: JsonObject,
        request: PageRequest,
        before: Mapping[str, Any] | None = None,
        *,
        prefix: str = "",
        arguments: bool = False,
        empty_text: bool = False,
        query: bool = False,
        replaced: Sequence[FieldPath] = (),
    ) -> None:
        """`before` is what is stored now. The form's data is that, with the changes that its user made.

        With `arguments`, no default is filled in, and any text may have lines.
        With `empty_text`, a text can be given as empty. With `query`, the form is a filter, and reads the query string.
        `replaced` names the values that the user overwrites in another form, so that they can clash too.
        """
        self._request = request
        self._defaults: JsonObject = {}
        self._parts: dict[str, Form] = {}
        self._sent = request.http.GET if query else request.http.POST if request.is_post else None
        reader = Reader(self._sent, request.http.FILES, arguments=arguments, empty_text=empty_text)
        self._stored = dict(before or {})
        self._shown = self._stored
        self._edits = before is not None and not query
        if self._edits:
            self._read_against_baseline(reader, schema, prefix, replaced)
        else:
            self.root: Field = reader.read(schema, prefix, self._stored)

    def _read_against_baseline(
        self, reader: Reader, schema: JsonObject, prefix: str, replaced: Sequence[FieldPath]
    ) -> None:
        """Read what was posted against what the page showed, and refuse what clashes with a later change."""
        request = self._request
        names = (f"_shown:{prefix}:{number}" for number in itertools.count())
        name = next(each for each in names if each not in request.baselines)
        context = f"{request.actor.user_id} {request.http.path} {name}"
        sealed = self._sent.get(name) if self._sent else None
        carried = Baseline.unsealed(sealed, context, self._stored) if sealed else None
        present = Baseline(self._stored, schema=digest_of(schema) if reader.arguments else "")
        baseline, problem = carried or present, _TOO_OLD if sealed and not carried else ""
        if baseline.schema != present.schema:
            # A field that the page lacked would be read as emptied, and one that is gone would be ignored.
            baseline, problem, reader = present, _NEW_ARGUMENTS, replace(reader, posted=None)
        self._shown = baseline.values
        self.root = reader.read(schema, prefix, self._shown)
        if problem:
            self.root.errors.append(problem)
        # An emptied object stays, so that a clash is shown at the replaced value itself.
        mine: JsonObject = {str(path[0]): {} for path in replaced} | split(self._typed, replaced)[0]
        found = list(clashes(self._shown, mine, self._stored))
        for clash in found:
            if clash.digest not in baseline.told:
                self._refuse_clash(clash)
        request.baselines[name] = replace(baseline, told=tuple(each.digest for each in found)).sealed(context)

    def _refuse_clash(self, clash: Clash) -> None:
        field, rest = _nearest(self.root, clash.path)
        what = quoted(".".join(map(str, rest))) if rest else "this"
        if clash.theirs is ABSENT:
            done = f"removed {what}"
        elif rest or field.widget == "secret":
            done = f"changed {what}"
        else:
            done = f"changed {what} to {quoted(as_text(clash.theirs, 'text'), 200)}"
        field.errors.append(f"Someone else {done} since you opened the page. Save again to overrule them.")

    @property
    def _typed(self) -> JsonObject:
        return {} if self.root.value is ABSENT else dict(self.root.value)

    @property
    def data(self) -> JsonObject:
        return self._defaults | dict(merge(self._shown, self._typed, self._stored))

    @property
    def readable(self) -> bool:
        return self._sent is not None and not any(each.root.has_errors for each in (self, *self._parts.values()))

    def submit_data(self, write: Callable[[JsonObject], _T]) -> "Saved[_T] | None":
        """On a POST, give the data to a service. What it refuses is shown beside the fields."""
        if self.readable:
            try:
                with provided(self._request.require_subject_unchanged) if self._edits else nullcontext():
                    return Saved(write(self.data))
            except Unconfirmed as unconfirmed:
                self._request.losses[:] = unconfirmed.losses
            except NotFound:
                raise
            except ServiceError as error:
                for problem in error.problems:
                    self.refuse(problem)
        return None

    def include(self, name: str, other: "Form") -> "Form":
        """Submit another form with this one.

        It shows the problems under `name` or, with no name, those of its own fields.
        """
        self._parts[name] = other
        return other

    def refuse(self, problem: Problem) -> None:
        field, path = self.root, list(problem.path)
        if path and path[0] in self._parts:
            field = self._parts[str(path.pop(0))].root
        elif path and "" in self._parts and any(each.key == path[0] for each in self._parts[""].root.children):
            field = self._parts[""].root
        field, rest = _nearest(field, tuple(path))
        roots = [each.root for each in (self, *self._parts.values())]
        message, named = with_labels(problem.message, field, *roots)
        if field.widget == "size":
            message = with_unit(message, unit_of(field.key))
        # A problem of the whole form is shown at the field that it speaks of.
        (named if named and not problem.path else field).errors.append(str(Problem(rest, message)))

    def fields(self) -> SafeString:
        """Return the fields alone, for a page that writes its own `form`."""
        return join([*(note(each, "danger") for each in self.root.errors), markup(self.root)])

    def card(self, submit: str, *more: object, title: str = "", about: str = "") -> SafeString:
        return card(title, post_form(self._request, self.fields(), submit=submit, more=more), about=about)


class InputForm(Form, Generic[_InputT]):
    """A form for a service's input. A stored value that is emptied goes back to its default."""

    def __init__(
        self,
        model: type[_InputT],
        request: PageRequest,
        before: Mapping[str, Any] | None = None,
        *,
        only: Collection[str] | None = None,
        without: Collection[str] = (),
        prefix: str = "",
        query: bool = False,
    ) -> None:
        names = [
            name for name in settable(model, request.actor) if name not in without and (only is None or name in only)
        ]
        stored = {name: value for name, value in (before or {}).items() if name in names}
        values = None if before is None else to_jsonable_python(stored)
        super().__init__(schema_of(model, names), request, values, prefix=prefix, query=query)
        self._model = model
        optional = {name: info for name in stored if not (info := model.model_fields[name]).is_required()}
        self._defaults = {name: info.get_default(call_default_factory=True) for name, info in optional.items()}

    def submit(self, write: Callable[[_InputT], _T]) -> "Saved[_T] | None":
        """On a POST, validate the input and give it to a service. Any problem is shown beside its field."""
        return self.submit_data(lambda data: write(parse(self._model, data)))


@dataclass(frozen=True)
class Saved(Generic[_T]):
    """The result of a successful submit. It is truthy even when the service returns None."""

    result: _T


def post_form(
    request: PageRequest, *parts: object, submit: str, more: Sequence[object] = (), in_place: bool = False
) -> SafeString:
    """Wrap parts in a `form`.

    With `in_place` a script posts it, so that secrets and files stay filled in after an error.
    """
    context = {"parts": join(parts), "submit": submit, "more": join(more), "in_place": in_place}
    return request.fragment("toolhub/form.html", baselines=hidden(request.baselines), **context, **request.question())


def _nearest(field: Field, path: FieldPath) -> tuple[Field, FieldPath]:
    """Follow a path for as long as there are fields. Return the last one, and the rest of the path."""
    while path and (inner := next((each for each in field.children if str(each.key) == str(path[0])), None)):
        field, path = inner, path[1:]
    return field, path
