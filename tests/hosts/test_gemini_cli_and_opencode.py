"""The real Gemini CLI and opencode, on Toolhub's snippets. The model is a mock that calls one tool."""

import json
import os
import subprocess

import pytest

from tests.support.processes import program
from tests.support.web import WebService, reply
from toolhub.services.tenants.snippets import snippets

pytestmark = pytest.mark.once
SCHEMA = {"properties": {"ids[]": {"type": ["array", "null"], "items": {"type": "integer", "exclusiveMinimum": 0}}}}
#: What the tool answers when the model gives `ids`.
ECHO = json.dumps({"source": "probe", "arguments": {"ids[]": [7]}})


@pytest.fixture
def settings_for(probe, tmp_path):
    """Writes a host's snippet, with further settings, where the snippet says that it goes."""
    host = probe(tools={"albums.list": {"input_schema": SCHEMA}})

    def write(name, **more):
        [snippet] = [each for each in snippets(host.tenant, host.token) if each.host == name]
        (path := tmp_path / snippet.place.removeprefix("~/")).parent.mkdir(parents=True)
        path.write_text(json.dumps(json.loads(snippet.text.replace(host.tenant.url, host.url)) | more))

    return write


def run(command, home, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), **variables}
    (work := home / "work").mkdir()
    done = subprocess.run(
        command, env=environment, cwd=work, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def events(*chunks):
    return reply("".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode(), content_type="text/event-stream")


def test_gemini_cli_calls_a_tool(settings_for, tmp_path):
    def model(request):
        if result := request.json["contents"][-1]["parts"][0].get("functionResponse"):
            part = {"text": result["response"]["output"]}
        else:
            names = [each["name"] for each in request.json["tools"][0]["functionDeclarations"]]
            [name] = [each for each in names if each.endswith("albums_list")]
            part = {"functionCall": {"name": name, "args": {"ids": [7], "wait_for_previous": True}}}
        return events({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})

    gemini = program("gemini", "make build/node_modules")
    settings_for(
        "Gemini CLI",
        general={"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        privacy={"usageStatisticsEnabled": False},
        telemetry={"enabled": False},
        security={"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        tools={"useRipgrep": False},
    )
    with WebService(model) as web:
        variables = {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": web.url, "GEMINI_CLI_NO_RELAUNCH": "true"}
        assert ECHO in run([gemini, "--yolo", "--model", "mock", "--prompt", "List."], tmp_path, **variables)


def test_opencode_calls_a_tool(settings_for, tmp_path):
    def model(request):
        if (last := request.json["messages"][-1])["role"] == "tool":
            return events({"choices": [{"index": 0, "delta": {"content": last["content"]}, "finish_reason": "stop"}]})
        names = [each["function"]["name"] for each in request.json["tools"]]
        [name] = [each for each in names if each.endswith("albums_list")]
        call = {"index": 0, "id": "1", "type": "function", "function": {"name": name, "arguments": '{"ids": [7]}'}}
        return events({"choices": [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})

    opencode = program("opencode", "make build/node_modules")
    switched_off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    variables = {f"OPENCODE_DISABLE_{each}": "true" for each in switched_off}
    with WebService(model) as web:
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": web.url}, "models": {"mock": {}}}
        settings_for(
            "opencode", provider={"mock": provider}, enabled_providers=["mock"], model="mock/mock", share="disabled"
        )
        # Unless its plugin library seems to be there, opencode installs it from npm.
        (tmp_path / ".config/opencode/node_modules").mkdir()
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        (tmp_path / ".config/opencode/package-lock.json").write_text(json.dumps(lock))
        assert ECHO in run([opencode, "run", "--pure", "--title", "Test", "List."], tmp_path, **variables)
