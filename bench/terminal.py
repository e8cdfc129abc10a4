"""The commands `tools`, `call` and `import`, from start to exit, at the usual size and at ten times it."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from bench.load import Target
from bench.proxy import MOCK
from bench.servers import Toolhub, serving


def timed(label: str, toolhub: Toolhub, *arguments: str, expect: str) -> None:
    began = time.perf_counter()
    assert expect in toolhub.run(*arguments)
    print(f"{label}: {time.perf_counter() - began:.2f} s", flush=True)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    tools = {f"tool_{number}": {"description": "Does little.", "path": "/"} for number in range(100)}
    source = {"kind": "http", "base_url": "https://unused.invalid", "tools": tools}
    sources = {f"s{number}": source | {"prefix": f"s{number}"} for number in range(10)}
    tenants = {"100": {"tools": ["basics/*", "s0/*"]}, "1000": {"tools": ["basics/*", *(f"{s}/*" for s in sources)]}}
    toolhub = Toolhub({"sources": sources, "tenants": tenants})
    with toolhub.serving() as server, serving([*MOCK, "{port}"]) as mock, tempfile.TemporaryDirectory() as folder:
        for size in tenants:
            toolhub.environment["TOOLHUB_KEY"] = toolhub.run("key", "create", size)
            url = Target(server.port, f"/t/{size}/mcp").url
            timed(f"tools, among {size}", toolhub, "tools", "--url", url, expect="s0_tool_99")
            timed(f"call, among {size}", toolhub, "call", "--url", url, "hello", "name=Ada", expect="Hello, Ada!")
        file = Path(folder, "mcp.json")
        entries = {"urls": {"url": Target(mock.port).url}, "commands": {"command": MOCK[0], "args": MOCK[1:]}}
        for name, entry in entries.items():
            for size in (10, 100):
                file.write_text(json.dumps({"mcpServers": {f"{name}-{size}-{each}": entry for each in range(size)}}))
                timed(f"import, {size} {name}", toolhub, "import", str(file), expect="with 1 tools")


if __name__ == "__main__":
    main()
