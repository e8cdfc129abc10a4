"""An MCP server on stdio, of one era, from the standard library alone: it starts at once, and it has tasks.

Its first argument is the revision that it speaks.
"""

import asyncio
import itertools
import json
import sys

MODERN = sys.argv[1:2] == ["2026-07-28"]
TASKS = "io.modelcontextprotocol/tasks"
_META = "io.modelcontextprotocol/"
_ids = (f"id-{number}" for number in itertools.count())


class Error(Exception):
    def __init__(self, code, message, data=None):
        self.wire = {"code": code, "message": message} | ({"data": data} if data else {})


class InputRequired(Exception):
    pass


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def form(message, **properties):
    schema = {"type": "object", "properties": properties}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def sampling(prompt):
    messages = [{"role": "user", "content": {"type": "text", "text": prompt}}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 100}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Call:
    def __init__(self, server, params):
        self.server = server
        self.meta = params.get("_meta", {})
        self.capabilities = self.meta.get(f"{_META}clientCapabilities", server.client_capabilities)
        self.answers = json.loads(params.get("requestState", "{}")) | params.get("inputResponses", {})
        self.task = None

    def progress(self, done, total):
        if (token := self.meta.get("progressToken")) is not None:
            send(method="notifications/progress", params={"progressToken": token, "progress": done, "total": total})

    def log(self, data, level="info"):
        if not MODERN or f"{_META}logLevel" in self.meta:
            send(method="notifications/message", params={"level": level, "data": data})

    def require(self, name, options):
        if name not in self.capabilities or not options.keys() <= self.capabilities[name].keys():
            raise Error(-32021, f"This needs {name}.", {"requiredCapabilities": {name: options}})

    async def ask(self, **requests):
        if not MODERN:
            return {key: await self.server.request(**request) for key, request in requests.items()}
        while missing := {key: request for key, request in requests.items() if key not in self.answers}:
            if not self.task:
                raise InputRequired({"inputRequests": missing, "requestState": json.dumps(self.answers)})
            self.task.update(status="input_required", inputRequests=missing)
            await asyncio.sleep(0.01)
        return self.answers

    async def as_task(self, work, *, required=False):
        """`work` makes the result."""
        if required:
            self.require("extensions", {TASKS: {}})
        if TASKS not in self.capabilities.get("extensions", ()):
            return await work()
        now = "2026-01-01T00:00:00Z"
        self.task = {"taskId": next(_ids), "status": "working", "createdAt": now, "lastUpdatedAt": now, "ttlMs": None}

        async def run():
            try:
                self.task.update(result=await work(), status="completed")
            except Error as error:
                self.task.update(error=error.wire, status="failed")

        self.running = asyncio.create_task(run())
        self.server.tasks[self.task["taskId"]] = self
        return {"resultType": "task", "pollIntervalMs": 50, **self.task}


class Server:
    def __init__(self):
        self.tools, self.prompts, self.resources, self.templates, self.tasks = {}, {}, {}, {}, {}
        self.client_capabilities = {}
        self.subscriptions = set()
        self._waiting, self._running = {}, {}

    def tool(self, name=None, /, *, marks=None, **properties):
        """The function takes a Call and the arguments. Each keyword is a property's type, or its schema."""

        def register(function):
            schemas = {key: {"type": each} if isinstance(each, str) else each for key, each in properties.items()}
            entry = {"name": name or function.__name__, "inputSchema": {"type": "object", "properties": schemas}}
            self.tools[entry["name"]] = entry | {"description": function.__doc__ or "A tool."} | (marks or {}), function
            return function

        return register

    def prompt(self, *arguments):
        def register(function):
            entry = {"name": function.__name__, "description": "A prompt."}
            entry["arguments"] = [{"name": name, "required": True} for name in arguments]
            self.prompts[function.__name__] = entry, function

        return register

    def resource(self, uri, **content):
        self.resources[uri] = content

    def changed(self, what):
        send(method=f"notifications/{what}/list_changed")

    async def request(self, method, params):
        waiter = self._waiting[request_id := next(_ids)] = asyncio.get_running_loop().create_future()
        send(id=request_id, method=method, params=params)
        if "error" in (response := await waiter):
            raise Error(**response["error"])
        return response["result"]

    async def answer(self, method, params):
        listed = {"listChanged": True}
        capabilities = {"tools": listed, "prompts": listed, "logging": {}, "completions": {}}
        capabilities["resources"] = listed | {"subscribe": True}
        hints = {"ttlMs": 0, "cacheScope": "private"} if MODERN else {}
        match method:
            case "server/discover" if MODERN:
                capabilities["extensions"] = {TASKS: {}}
                return {"supportedVersions": [sys.argv[1]], "capabilities": capabilities, **hints}
            case "initialize" if not MODERN:
                self.client_capabilities = params["capabilities"]
                info = {"name": "plain", "version": "1"}
                return {"protocolVersion": sys.argv[1], "capabilities": capabilities, "serverInfo": info}
            case "ping" | "logging/setLevel":
                return {}
            case "tools/list":
                # In pages, as large servers do.
                start, tools = int(params.get("cursor", 0)), [entry for entry, _ in self.tools.values()]
                more = {"nextCursor": str(start + 10)} if start + 10 < len(tools) else {}
                return {"tools": tools[start : start + 10], **more, **hints}
            case "prompts/list":
                return {"prompts": [entry for entry, _ in self.prompts.values()], **hints}
            case "resources/list":
                return {"resources": [{"uri": uri, "name": uri, "description": uri} for uri in self.resources], **hints}
            case "resources/templates/list":
                return {"resourceTemplates": [{"uriTemplate": each, "name": each} for each in self.templates], **hints}
            case "tools/call" | "prompts/get":
                _, function = (self.tools if method == "tools/call" else self.prompts)[params["name"]]
                return await function(Call(self, params), **params.get("arguments", {}))
            case "resources/read":
                return {"contents": [{"uri": params["uri"], **self._read(params["uri"])}], **hints}
            case "completion/complete":
                return {"completion": {"values": [f"{params['argument']['value']}is"], "hasMore": False}}
            case "resources/subscribe":
                self.subscriptions.add(params["uri"])
                return {}
            case "resources/unsubscribe":
                self.subscriptions.discard(params["uri"])
                return {}
            case "subscriptions/listen":
                uris = set(params["notifications"].get("resourceSubscriptions", ()))
                self.subscriptions |= uris
                try:
                    await asyncio.Event().wait()
                finally:
                    self.subscriptions -= uris
            case "tasks/get":
                return self.tasks[params["taskId"]].task
            case "tasks/update":
                self.tasks[params["taskId"]].answers |= params["inputResponses"]
                return {}
            case "tasks/cancel":
                self.tasks[params["taskId"]].running.cancel()
                self.tasks[params["taskId"]].task["status"] = "cancelled"
                return {}
        raise Error(-32601, "Method not found")

    def _read(self, uri):
        for template, read in self.templates.items():
            before, _, after = template.replace("}", "{").split("{")
            if uri.startswith(before) and uri.endswith(after):
                return read(uri.removeprefix(before).removesuffix(after))
        if uri not in self.resources:
            raise Error(-32602, "Resource not found", {"uri": uri})
        return self.resources[uri]

    async def _respond(self, message):
        try:
            result = await self.answer(message["method"], message.get("params", {}))
            send(id=message["id"], result=({"resultType": "complete"} if MODERN else {}) | result)
        except InputRequired as needed:
            send(id=message["id"], result={"resultType": "input_required", **needed.args[0]})
        except Error as error:
            send(id=message["id"], error=error.wire)
        finally:
            del self._running[message["id"]]

    async def _serve(self):
        reader = asyncio.StreamReader(limit=1 << 26)
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        async for line in reader:
            match message := json.loads(line):
                case {"id": request_id, "method": _}:
                    self._running[request_id] = asyncio.create_task(self._respond(message))
                case {"id": request_id} if not self._waiting[request_id].done():
                    self._waiting[request_id].set_result(message)
                case {"method": "notifications/cancelled", "params": {"requestId": target}} if target in self._running:
                    self._running[target].cancel()

    def run(self):
        asyncio.run(self._serve())
