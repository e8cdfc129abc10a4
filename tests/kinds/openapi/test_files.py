"""Documents that are split over several files."""

import asyncio
import json

import pytest

from tests.support.web import WebService, reply
from toolhub.contracts import Placement, ToolError
from toolhub.kinds.openapi import OpenApi, gathering
from toolhub.kinds.openapi.config import OpenApiConfig

pytestmark = pytest.mark.once
FILES = {
    "ops/delete all.yml": "{operationId: purge, parameters: [$ref: '../shared.json#/tag'], examples: [$ref: a.yml]}",
    "shared.json": json.dumps(
        {"tag": {"$ref": "#/real"}, "real": {"in": "query", "name": "tag", "schema": {"$ref": "api.json#/t"}}}
    ),
    "empty.yml": "",
}


def document(*references):
    paths = {
        f"/{number}": {"delete": {"$ref": each}} for number, each in enumerate(["ops/delete%20all.yml", *references])
    }
    return json.dumps({"openapi": "3.0.0", "t": {"type": "integer"}, "paths": paths})


def load(location):
    config = OpenApiConfig(document=str(location), base_url="https://a.test", allow_private_network=True)
    source = OpenApi(config, Placement(source_name="shop"))
    tools = asyncio.run(source.list_tools())
    return {tool.name: tool.input_schema["properties"] for tool in tools}, source.notes


def test_references_are_followed_within_the_folder_and_the_rest_is_skipped_with_a_note(tmp_path, monkeypatch):
    (folder := tmp_path / "api").joinpath("ops").mkdir(parents=True)
    (outside := tmp_path / "outside.yml").write_text("operationId: outside")
    (folder / "link.yml").symlink_to(outside)
    reasons = {
        "../outside.yml": "outside the document",
        str(outside): "outside the document",
        outside.as_uri(): "outside the document",
        "link.yml": "leads out",
        "missing.yml": "is missing",
        "empty.yml": "not a mapping",
        "shared.json#/nothing": "lacks",
    }
    for name, text in (FILES | {"api.json": document(*reasons)}).items():
        (folder / name).write_text(text)
    tools, notes = load(folder / "api.json")
    assert tools == {"purge": {"tag": {"type": "integer"}}}
    for note, reason in zip(notes, reasons.values(), strict=True):
        assert note.startswith("Skipped DELETE")
        assert reason in note
    monkeypatch.setattr(gathering, "MAX_FILES", 3)
    with pytest.raises(ToolError, match="more than 3 files"):
        load(folder / "api.json")


def test_references_are_followed_within_the_origin_and_a_passing_fault_fails_the_import(monkeypatch):
    with WebService() as web, WebService() as other:
        files = FILES | {"api.json": document(f"{other.url}/a.yml", "moved.yml")}
        replies = {f"/v1/{name.replace(' ', '%20')}": reply(text.encode()) for name, text in files.items()}
        replies["/v1/moved.yml"] = reply(status=302, location=f"{other.url}/a.yml")
        web.answer = lambda request: replies[request.target]
        tools, notes = load(f"{web.url}/v1/api.json")
        assert tools == {"purge": {"tag": {"type": "integer"}}}
        assert "outside the document" in notes[0]
        assert "answered HTTP 302" in notes[1]
        assert (len(web.requests), other.requests) == (4, [])
        replies["/v1/moved.yml"] = reply(status=500)
        with pytest.raises(ToolError, match="answered HTTP 500"):
            load(f"{web.url}/v1/api.json")
        replies["/v1/moved.yml"] = reply(b"#" * 900)
        monkeypatch.setattr(gathering, "MAX_DOCUMENT_BYTES", 1000)
        with pytest.raises(ToolError, match="its files are larger than 1,000 bytes"):
            load(f"{web.url}/v1/api.json")
