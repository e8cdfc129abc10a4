"""`toolhub chat` against a real tenant, and a scripted model on loopback."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.environments import PYTHON

pytestmark = pytest.mark.once


class ScriptedModel(BaseHTTPRequestHandler):
    """Answers with the next of `server.script`: a message, or an HTTP status."""

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        step = self.server.script.pop(0)
        status, body = 200, {"choices": [{"message": step}], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}
        if isinstance(step, int):
            status, body = step, {"error": {"message": f"No: {self.headers['Authorization']}"}}
        elif step.pop("cut", False):
            body["choices"][0]["finish_reason"] = "length"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *details):
        pass


def calls(*wanted, **fields):
    made = [
        {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for number, (name, arguments) in enumerate(wanted)
    ]
    return {"role": "assistant", "content": None, "tool_calls": made, **fields}


def says(text):
    return {"role": "assistant", "content": text}


def results_in(request):
    return [each["content"] for each in request["messages"] if each["role"] == "tool"]


@pytest.fixture
def chat(acme, laptop):
    laptop.with_extra("chat")
    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as model:
        threading.Thread(target=model.serve_forever, args=[0.02], daemon=True).start()

        def chat(typed, script, *options):
            model.script, model.requests = script, []
            arguments = ["--url", acme.url, "--base-url", f"http://127.0.0.1:{model.server_port}/v1", "--model", "m"]
            done = laptop.run("chat", *arguments, *options, input=typed, TOOLHUB_KEY=acme.token, OPENAI_API_KEY="sk-x")
            assert model.script == []
            return done.stdout + done.stderr, model.requests

        yield chat
        model.shutdown()


def test_parallel_calls_run_together_and_every_error_goes_back_to_the_model(chat, journal):
    first = calls(
        ("wait", '{"seconds": 1, "tag": "a"}'),
        ("wait", '{"seconds": 1, "tag": "b"}'),
        ("hello", '{"name": "Ada'),
        ("hello", "[]"),
        ("hello", "{}"),
        ("nope", "{}"),
        ("ping", ""),
        ("hello", {"name": "Ada"}),
        reasoning_content="Thinking.",
    )
    shown, requests = chat("Go\nquit\nnever read\n", [first, says("Done\x1b[2J")])
    assert [each.split()[0] for each in journal.read_text().splitlines()[:2]] == ["started", "started"]
    assert "hello" in {tool["function"]["name"] for tool in requests[0]["tools"]}
    system, _, assistant, *answers = requests[1]["messages"]
    assert (system["content"], assistant["reasoning_content"]) == ("Be brief.", "Thinking.")
    assert all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in assistant["tool_calls"])
    assert [each["tool_call_id"] for each in answers] == [f"c{number}" for number in range(8)]
    expected = ["waited", "waited", "not one JSON", "not one JSON", "name", "no tool", "pong", "Hello, Ada!"]
    assert all(part in result for part, result in zip(expected, results_in(requests[1]), strict=True))
    assert [result.startswith("Error: ") for result in results_in(requests[1])] == [0, 0, 1, 1, 1, 1, 0, 0]
    assert '-> hello {"name": "Ada"}' in shown
    assert "<- hello: Hello, Ada!" in shown
    assert "Model: Done\\u001b[2J" in shown
    assert "Tokens in all: 200 in, 14 out." in shown


def test_a_call_that_can_change_things_runs_only_after_a_yes(chat, journal):
    changes = calls(*[("change", json.dumps({"seconds": 0, "tag": tag})) for tag in ("a", "b")])
    shown, requests = chat("Go\n\ny\n", [changes, says("Done")])
    assert shown.count("Run it? [y/N]") == 2
    assert journal.read_text().splitlines() == ["started b", "finished b"]
    assert "declined" in results_in(requests[1])[0]


def test_steps_are_bounded_and_the_chat_outlives_a_refusal_by_the_model(chat):
    script = [calls(("ping", "{}")), calls(("ping", "{}")), 401, says("Here")]
    shown, requests = chat("Loop\nRefused\nAgain\nQUIT\n", script, "--max-steps", "2")
    assert "Stopped after 2 steps" in shown
    assert "Check OPENAI_API_KEY" in shown
    assert "sk-x" not in shown
    assert [each["content"] for each in requests[-1]["messages"] if each["role"] == "user"] == ["Loop", "Again"]


def test_a_turn_that_overflows_the_context_is_forgotten_and_a_cut_answer_is_named(chat):
    shown, requests = chat("Read\nNext\n", [calls(("ping", "{}")), 400, says("Once upon") | {"cut": True}])
    assert [each["content"] for each in requests[-1]["messages"]] == ["Be brief.", "Next"]
    assert "forgotten" in shown
    assert "cut off" in shown


def test_says_how_to_install_the_extra(laptop):
    program = "import sys; sys.modules['openai'] = None; from toolhub_site.cli import main; main()"
    command = [PYTHON, "-Pc", program, "chat", "--command", "unused"]
    assert "'toolhub[chat]'" in subprocess.run(command, env=laptop.environment, capture_output=True, text=True).stderr
