"""What hosts refuse in a list of tools, and what they do to a call's arguments."""

import importlib
import json
import pkgutil
import re

import jsonschema_rs
import pytest
from django.apps import apps
from django.db.models import F

from toolhub import migrations
from toolhub.models import ApiKey, Tool

TEXT = {"type": "string"}


def taking(required=(), **properties):
    return {"input_schema": {"type": "object", "properties": properties, "required": list(required)}}


def received(host, tool="echo", /, **arguments):
    return json.loads(host.call(tool, **arguments))["arguments"]


@pytest.mark.once
def test_shapes_that_cost_a_host_its_list_are_rewritten_and_still_enforced(probe):
    nothing = {"type": "null"}
    shapes = {
        "rows": (
            {"type": "array", "items": {"type": ["object", "null"], "properties": {"a": TEXT}, "required": ["a", "b"]}},
            {
                "type": "array",
                "items": {"type": "object", "properties": {"a": TEXT}, "required": ["a"], "description": "Needs b."},
            },
        ),
        "tags": ({"type": ["array", "null"], "items": TEXT}, {"anyOf": [{"type": "array", "items": TEXT}, nothing]}),
        "state": ({"enum": ["on", None]}, {"anyOf": [{"type": "string", "enum": ["on"]}, nothing]}),
        "count": (
            {"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 9.5},
            {"type": "integer", "minimum": 1, "maximum": 9},
        ),
        "rate": (
            {"type": "number", "exclusiveMinimum": 0},
            {"type": "number", "minimum": 0, "description": "Greater than 0."},
        ),
        "level": ({"enum": [1, 2]}, {"type": "integer", "description": "One of: 1, 2."}),
        "kind": ({"type": "string", "oneOf": [{"const": "a"}]}, {"type": "string", "enum": ["a"]}),
        "pin": ({**TEXT, "pattern": "^(?!0)"}, {**TEXT, "description": "Must match ^(?!0)"}),
    }
    host = probe(tools={"echo": taking(**{name: given for name, (given, _) in shapes.items()})})
    published = host.tools()["echo"]["inputSchema"]
    assert published["properties"] == {name: shown for name, (_, shown) in shapes.items()}
    assert jsonschema_rs.meta.is_valid(published)
    assert received(host, rows=[None], state=None) == {"rows": [None], "state": None}
    for name, value in {"rate": 0, "level": 3, "pin": "0", "rows": [{"a": ""}]}.items():
        assert f"'{name}" in host.error("echo", **{name: value})


@pytest.mark.once
def test_an_argument_whose_name_hosts_refuse_is_listed_under_another(probe):
    host = probe(tools={"echo": taking(["$filter"], **{"$filter": TEXT, "ids[]": TEXT, "ids": TEXT})})
    schema = host.tools()["echo"]["inputSchema"]
    assert all(re.fullmatch(r"\w+", name) for name in schema["properties"])
    assert schema["required"] == ["filter"]
    assert received(host, **dict(zip(schema["properties"], "abc", strict=True))) == {
        "$filter": "a",
        "ids[]": "b",
        "ids": "c",
    }
    assert received(host, **{"$filter": "a"}) == {"$filter": "a"}


@pytest.mark.once
def test_what_a_host_adds_is_dropped_and_a_near_miss_is_not(probe):
    host = probe(tools={"echo": taking(dry_run={"type": "boolean"}), "own": taking(action=TEXT, session_id=TEXT)})
    n8n = {"toolCallId": "call_1", "sessionId": "s", "action": "sendMessage", "chatInput": "hi"}
    assert received(host, dry_run=True, **n8n) == {"dry_run": True}
    assert received(host, wait_for_previous=True, random_string="x") == {}
    assert received(host, "own", session_id="mine", **n8n) == {"session_id": "mine", "action": "sendMessage"}
    assert "Did you mean 'session_id'" in host.error("own", toolCallId="call_1", sessionId="s")
    assert "Did you mean 'dry_run'" in host.error("echo", dryRun=True, **n8n)
    assert "Unknown argument 'action'" in host.error("echo", action="delete")


@pytest.mark.once
def test_clear_slips_are_mended_and_formats_are_left_to_the_server(probe):
    unset = {
        "limit": {"type": ["integer", "null"]},
        "order": {"anyOf": [{"enum": ["asc"]}, {"type": "null"}]},
        "zip": {**TEXT, "pattern": "^[0-9]+$"},
        "name": {**TEXT, "minLength": 1},
        "since": {**TEXT, "format": "date"},
    }
    draft7 = taking(["url"], url={**TEXT, "format": "uri"}, blob={**TEXT, "contentEncoding": "base64"})
    draft7["input_schema"]["$schema"] = "http://json-schema.org/draft-07/schema#"
    tools = {"echo": taking(note=TEXT, on={"type": "boolean"}, **unset), "needs": taking(["name"], **unset)}
    host = probe(tools=tools | {"draft7": draft7})
    assert received(host, note="", on="null", **dict.fromkeys(unset, "")) == {"note": ""}
    assert "'name': the value is shorter" in host.error("needs", name="")
    assert received(host, zip=10115, note=True) == {"zip": "10115", "note": "true"}
    for unclear in (1.10, 2.0, 2**60):
        assert "'note'" in host.error("echo", note=unclear)
    lenient = {"url": "https://de.example/Köln", "blob": "a-_"}
    assert received(host, "draft7", **lenient) == lenient


def test_a_dotted_name_is_listed_plainly_and_still_serves_calls_keys_and_scripts(make_source, make_tenant, connect):
    tools = {name: {} for name in ("albums.list", "a.b", "a_b", "2fa", "get.job")}
    make_source(tools=tools)
    make_source(
        "own", kind="script", tools={"run": {"description": "Runs.", "code": "return await call('albums.list')"}}
    )
    tenant = make_tenant(tools=["probe/*", "own/*"])
    names = dict(Tool.objects.filter(source__name="probe").values_list("name", "public_name"))
    assert [names[each] for each in ("albums.list", "a_b", "2fa")] == ["albums_list", "a_b", "tool_2fa"]
    assert all(re.fullmatch(r"(a_b|get_job)_\w{8}", names[each]) for each in ("a.b", "get.job"))
    assert connect(tenant).call("run")
    narrowed = connect(tenant, tools=["albums.*"])
    assert list(narrowed.tools()) == ["albums_list"]
    assert narrowed.call("albums.list") == narrowed.call("albums_list")
    make_source(tools=tools | {"albums_list": {}})
    assert Tool.objects.get(public_name="albums_list").name == "albums.list"


def test_an_upgrade_renames_stored_tools_and_widens_no_key(make_source, make_tenant, connect):
    make_source(tools={"albums.list": {}, "albums_count": {}, "x.y": {}})
    make_source("other", tools={"x-y": {}})
    tenant = make_tenant(tools=["probe/*", "other/*"])
    for pattern in ("albums_*", "albums_l*", "albums.*"):
        connect(tenant, tools=[pattern])
    Tool.objects.exclude(alias="").update(public_name=F("alias"), alias="")
    Tool.objects.filter(name="x-y").update(public_name="x_y")
    [name] = [each.name for each in pkgutil.iter_modules(migrations.__path__) if each.name.endswith("_tool_alias")]
    importlib.import_module(f"toolhub.migrations.{name}").rename(apps, None)
    renamed = dict(Tool.objects.exclude(alias="").values_list("alias", "public_name"))
    assert renamed["albums.list"] == "albums_list"
    assert re.fullmatch(r"x_y_\w{8}", renamed["x.y"])
    patterns = [key.tools for key in ApiKey.objects.filter(tenant=tenant).order_by("pk")]
    assert patterns == [["probe/albums_count"], ["/albums_l*"], ["albums.*"]]
