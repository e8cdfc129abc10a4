"""The tools, prompts and resources that the conformance suite's scenarios ask a server to have."""

import asyncio
import json

from plain_mcp import Error, Server, form, sampling, text

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
STRING = {"type": "string"}
NAME = form("What is your name?", name=STRING)
CONFIRM = form("Go on?", ok={"type": "boolean"})
ROOTS = {"method": "roots/list", "params": {}}
server = Server()


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def answering(name, result):
    @server.tool(name)
    async def answer(call):
        return result


def asking(name, *rounds):
    @server.tool(name)
    async def ask(call):
        answers = [await call.ask(**requests) for requests in rounds]
        return text(f"state-ok {json.dumps(answers[-1])}")


def choices(*values):
    return [{"const": value, "title": value.title()} for value in values]


answering("test_simple_text", text("This is a simple text response for testing."))
answering("test_image_content", {"content": [IMAGE]})
answering("test_audio_content", {"content": [{"type": "audio", "data": WAV, "mimeType": "audio/wav"}]})
answering("test_embedded_resource", {"content": [embedded("test://embedded-resource")]})
answering("test_multiple_content_types", {"content": [*text("Three:")["content"], IMAGE, embedded("test://mixed")]})
answering("test_error_handling", text("This tool always fails.", isError=True))

asking("test_streaming_elicitation", {"user_name": NAME})
asking("test_input_required_result_elicitation", {"user_name": NAME})
asking("test_input_required_result_sampling", {"capital_question": sampling("What is the capital of France?")})
asking("test_input_required_result_list_roots", {"client_roots": ROOTS})
asking("test_input_required_result_request_state", {"confirm": CONFIRM})
asking("test_input_required_result_tampered_state", {"confirm": CONFIRM})
asking("test_input_required_result_multi_round", {"step1": NAME}, {"step2": form("Which colour?", color=STRING)})
asking(
    "test_input_required_result_multiple_inputs",
    {"user_name": NAME, "greeting": sampling("Greet me."), "client_roots": ROOTS},
)
asking(
    "test_elicitation_sep1034_defaults",
    {
        "defaults": form(
            "Check these.",
            name=STRING | {"default": "John Doe"},
            age={"type": "integer", "default": 30},
            score={"type": "number", "default": 95.5},
            status=STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
            verified={"type": "boolean", "default": True},
        )
    },
)
asking(
    "test_elicitation_sep1330_enums",
    {
        "enums": form(
            "Choose.",
            untitledSingle=STRING | {"enum": ["option1", "option2", "option3"]},
            titledSingle=STRING | {"oneOf": choices("value1", "value2", "value3")},
            legacyEnum=STRING | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
            untitledMulti={"type": "array", "items": STRING | {"enum": ["option1", "option2", "option3"]}},
            titledMulti={"type": "array", "items": {"anyOf": choices("value1", "value2", "value3")}},
        )
    },
)


@server.tool("test_logging_tool")
@server.tool()
async def test_tool_with_logging(call):
    for step in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        call.log(step)
        await asyncio.sleep(0.05)
    return text("Logged.")


@server.tool()
async def test_tool_with_progress(call):
    for done in (0, 50, 100):
        call.progress(done, 100)
        await asyncio.sleep(0.05)
    return text("Done.")


@server.tool(prompt="string")
async def test_sampling(call, prompt):
    return text(f"LLM response: {(await call.ask(reply=sampling(prompt)))['reply']['content']['text']}")


@server.tool(message="string")
async def test_elicitation(call, message):
    return text(f"User response: {await call.ask(user=form(message, username=STRING, email=STRING))}")


@server.tool()
async def test_missing_capability(call):
    call.require("sampling", {})
    return text("The client can sample.")


@server.tool()
async def test_input_required_result_capabilities(call):
    possible = {"elicitation": NAME, "sampling": sampling("Greet me.")}
    return text(str(await call.ask(**{name: each for name, each in possible.items() if name in call.capabilities})))


@server.tool()
async def test_trigger_tool_change(call):
    server.tools["test_trigger_tool_change"][0]["description"] += "!"
    server.changed("tools")
    return text("Changed.")


@server.tool()
async def test_trigger_prompt_change(call):
    server.prompts["test_simple_prompt"][0]["description"] += "!"
    server.changed("prompts")
    return text("Changed.")


@server.tool(region=STRING | {"x-mcp-header": "Region"})
async def mirrored_header(call, region=""):
    return text(region)


@server.tool(name="string")
async def greet(call, name="World"):
    return text(f"Hello, {name}!")


@server.tool(seconds="number", label="string")
async def slow_compute(call, seconds=0, label=""):
    return await call.as_task(lambda: asyncio.sleep(seconds, text(f"Computed {label}.")))


@server.tool()
async def failing_job(call):
    return await call.as_task(lambda: asyncio.sleep(1, text("The job failed.", isError=True)), required=True)


@server.tool()
async def protocol_error_job(call):
    async def work():
        raise Error(-32603, "The job broke.")

    return await call.as_task(work)


@server.tool(filename="string")
async def confirm_delete(call, filename=""):
    async def work():
        return text(f"{filename}: {await call.ask(confirm=CONFIRM)}")

    return await call.as_task(work)


@server.tool()
async def multi_input(call):
    async def work():
        return text(str(await call.ask(name=NAME, confirm=CONFIRM)))

    return await call.as_task(work)


@server.tool()
async def test_tool_with_task(call):
    answers = await call.ask(user_name=NAME)
    return await call.as_task(lambda: asyncio.sleep(0, text(f"Hello, {answers['user_name']}!")), required=True)


def said(*blocks):
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    return {"messages": [{"role": "user", "content": each} for each in blocks]}


@server.prompt()
async def test_simple_prompt(call):
    return said("This is a simple prompt for testing.")


@server.prompt("arg1", "arg2")
async def test_prompt_with_arguments(call, arg1, arg2):
    return said(f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")


@server.prompt("resourceUri")
async def test_prompt_with_embedded_resource(call, resourceUri):
    return said(embedded(resourceUri), "Read the resource above.")


@server.prompt()
async def test_prompt_with_image(call):
    return said(IMAGE, "Describe the image above.")


@server.prompt()
async def test_input_required_result_prompt(call):
    return said(str(await call.ask(user_context=form("Which context?", context=STRING))))


server.resource("test://static-text", mimeType="text/plain", text="This is the content of the static text resource.")
server.resource("test://static-binary", mimeType="image/png", blob=PNG)
server.resource("test://watched-resource", text="Watched.")
server.templates["test://template/{id}/data"] = lambda id: {"text": json.dumps({"id": id, "data": f"For ID: {id}"})}

server.run()
