import json
from urllib.parse import urlencode

import pytest
from django.http import QueryDict
from hypothesis import given
from hypothesis import strategies as st

from tests.support.forms import Filled
from toolhub.web.forms.markup import markup
from toolhub.web.forms.reading import Reader

pytestmark = pytest.mark.once

TEXT = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from('\n\r<&" .'), max_size=8)
NAMES = st.text("ab.:% é", min_size=1, max_size=3).filter(lambda name: name == name.strip())
SINGLES = st.one_of(
    st.tuples(st.just({"type": "string"}), TEXT),
    st.tuples(st.just({"type": "string", "writeOnly": True}), TEXT),
    st.tuples(st.just({"type": "string", "format": "date-time"}), st.datetimes().map(str) | TEXT),
    st.tuples(st.just({"type": "number", "default": 1}), st.integers() | st.floats(-1e9, 1e9)),
    st.tuples(st.just({"type": "boolean", "default": True}), st.booleans() | st.just("yes")),
    st.tuples(st.just({"enum": ["GET", 1, None]}), st.sampled_from(["GET", "get", 1, None])),
    st.tuples(st.just({}), TEXT | st.lists(st.integers(0, 9)) | st.sampled_from(["5", "true", {}, None])),
)


def objects(inner):
    return st.dictionaries(NAMES, inner, min_size=1, max_size=3).map(
        lambda fields: (
            {"type": "object", "properties": {name: schema for name, (schema, _) in fields.items()}},
            {name: value for name, (_, value) in fields.items()},
        )
    )


def nested(inner):
    lists = inner.map(lambda each: ({"type": "array", "items": each[0]}, [each[1], each[1]]))
    maps = st.builds(
        lambda name, each: ({"type": "object", "additionalProperties": each[0]}, {name: each[1]}), NAMES, inner
    )
    return objects(inner) | lists | maps


FORMS = objects(st.recursive(SINGLES, nested, max_leaves=4))


def read(schema, stored, posted=None, arguments=False):
    sent = None if posted is None else QueryDict(urlencode(posted, doseq=True))
    return Reader(sent, {}, arguments=arguments).read(schema, "form", stored)


def as_a_browser_posts(schema, stored, arguments):
    return Filled(markup(read(schema, stored, arguments=arguments))).fields


@given(FORMS, st.booleans())
def test_a_form_left_untouched_gives_back_exactly_what_was_stored(form, arguments):
    schema, stored = form
    root = read(schema, stored, as_a_browser_posts(schema, stored, arguments), arguments)
    assert not root.has_errors
    assert json.dumps(root.value) == json.dumps(stored)


@given(FORMS, st.booleans(), TEXT | st.sampled_from(["nan", "1e999", "9" * 5000, "[" * 5000, "²", "0001-01-01"]))
def test_any_text_in_any_field_is_read_as_json_data_or_refused(form, arguments, text):
    schema, stored = form
    root = read(schema, stored, dict.fromkeys(as_a_browser_posts(schema, stored, arguments), text), arguments)
    assert root.has_errors or json.dumps(root.value, allow_nan=False)
    assert markup(root)
