"""Times a manifest of 1,000 tenants and 2,000 tools. `bench.admin` times the API's lists."""

import time
from collections.abc import Callable

from bench.servers import Toolhub

TENANTS, SOURCES, TOOLS_EACH = 1000, 100, 20


def manifest() -> dict:
    tools = {f"tool{n}": {"description": "Reads.", "method": "GET", "path": f"/{n}"} for n in range(TOOLS_EACH)}
    source = {"kind": "http", "base_url": "https://service.example", "tools": tools}
    return {
        "sources": {f"s{n}": source | {"prefix": f"s{n}"} for n in range(SOURCES)},
        "tenants": {
            f"t{n}": {"tools": ["basics/*", f"s{n % SOURCES}/*"], "roots": {"notes": {"writable": True}}}
            for n in range(TENANTS)
        },
    }


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def main() -> None:
    hub = Toolhub({})
    print(f"apply            {seconds(hub.apply, manifest()):.1f} s")
    print(f"apply, no change {seconds(hub.apply, manifest()):.1f} s")
    print(f"export           {seconds(hub.run, 'export'):.1f} s")


if __name__ == "__main__":
    main()
