from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolhub.contracts import ToolError
from toolhub.kinds.http.requests import build_request
from toolhub.kinds.http.routes import FORM, MULTIPART, Parameter, Route

pytestmark = pytest.mark.once
LIST, COLOUR = ["blue", "black"], {"R": 100, "G": 200}
texts = st.text(st.sampled_from("./\\?#&=;,%+ \r\n{}2eE") | st.characters(codec="utf-8"), min_size=1)


@given(texts, texts, texts, texts)
def test_an_argument_stays_one_value(path, query, cookie, field):
    places = {"p": "path", "q": "query", "c": "cookie", "f": "body"}
    parameters = {name: Parameter(place, name) for name, place in places.items()}
    route = Route(method="POST", path="/a/{p}/z", parameters=parameters, media_type=FORM)
    try:
        request = build_request(route, {"p": path, "q": query, "c": cookie, "f": field})
    except ToolError:
        assert "." in path
        return
    sent_path, sent_query = request.target.split("?")
    assert [unquote(each) for each in sent_path.split("/")] == ["", "a", path, "z"]
    assert not {".", ".."} & set(unquote(sent_path).split("/"))
    assert parse_qsl(sent_query) == [("q", query)]
    assert parse_qsl(request.headers["cookie"], separator=";") == [("c", cookie)]
    assert parse_qsl(request.body.decode()) == [("f", field)]


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "target"),
    [
        ("query", "form", True, LIST, "/?c=blue&c=black"),
        ("query", "form", False, ["a,b", True], "/?c=a%2Cb,true"),
        ("query", "form", True, COLOUR, "/?R=100&G=200"),
        ("query", "form", False, COLOUR, "/?c=R,100,G,200"),
        ("query", "spaceDelimited", False, LIST, "/?c=blue%20black"),
        ("query", "pipeDelimited", False, LIST, "/?c=blue%7Cblack"),
        ("query", "deepObject", True, {"R": 1, "t": ["x"]}, "/?c%5BR%5D=1&c%5Bt%5D%5B0%5D=x"),
        ("query", "json", False, {"a": None}, "/?c=%7B%22a%22%3Anull%7D"),
        ("query", "form", True, None, "/"),
        ("path", "simple", False, LIST, "/blue,black"),
        ("path", "simple", True, COLOUR, "/R=100,G=200"),
        ("path", "simple", False, 0, "/0"),
        ("path", "label", True, LIST, "/.blue.black"),
        ("path", "matrix", False, LIST, "/;c=blue,black"),
        ("path", "matrix", True, COLOUR, "/;R=100;G=200"),
    ],
)
def test_values_are_written_in_their_style(place, style, explode, value, target):
    parameters = {"c": Parameter(place, "c", style, explode)}
    route = Route(method="GET", path="/{c}" if place == "path" else "/", parameters=parameters)
    assert build_request(route, {"c": value}).target == target


@pytest.mark.parametrize(("place", "style", "item"), [("query", "pipeDelimited", "a|b"), ("header", "simple", "a,b")])
def test_an_item_that_holds_its_delimiter_is_refused(place, style, item):
    route = Route(method="GET", path="/", parameters={"c": Parameter(place, "c", style, False)})
    with pytest.raises(ToolError, match="separates"):
        build_request(route, {"c": [item]})


@pytest.mark.parametrize("style", ["form", "pipeDelimited"])
def test_an_exploded_object_cannot_repeat_a_fixed_parameter(style):
    route = Route(method="GET", path="/?account=1", parameters={"c": Parameter("query", "c", style, True)})
    with pytest.raises(ToolError, match="set elsewhere"):
        build_request(route, {"c": {"account": 2}})


@pytest.mark.parametrize(("style", "value"), [("simple", [""]), ("simple", {}), ("matrix", [None])])
def test_a_part_of_the_path_is_never_left_empty(style, value):
    route = Route(method="DELETE", path="/items/{c}", parameters={"c": Parameter("path", "c", style)})
    with pytest.raises(ToolError, match="cannot be empty"):
        build_request(route, {"c": value})


@pytest.mark.parametrize("items", [[], ["a", "b"]])
def test_a_multipart_list_in_deep_style_keeps_its_items(items):
    parameters = {"c": Parameter("body", "c", "deepObject", False)}
    route = Route(method="POST", path="/", parameters=parameters, media_type=MULTIPART)
    assert build_request(route, {"c": items}).body.count(b'name="c"') == len(items)
