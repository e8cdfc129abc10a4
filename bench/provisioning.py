"""Times a manifest of 1,000 tenants and 2,000 tools: python -m bench.provisioning [--size 10]"""

import argparse
import time
from collections.abc import Callable

from bench.servers import Toolhub

TENANTS, SOURCES, TOOLS_EACH = 1000, 100, 20


def manifest(size: int) -> dict:
    tools = {f"tool{n}": {"description": "Reads.", "method": "GET", "path": f"/{n}"} for n in range(TOOLS_EACH)}
    source = {"kind": "http", "base_url": "https://service.example", "tools": tools}
    return {
        "sources": {f"s{n}": source | {"prefix": f"s{n}"} for n in range(SOURCES * size)},
        "tenants": {
            f"t{n}": {"tools": ["basics/*", f"s{n % (SOURCES * size)}/*"], "roots": {"notes": {"writable": True}}}
            for n in range(TENANTS * size)
        },
    }


def seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1, help="times as many tenants and tools")
    size = parser.parse_args().size
    hub = Toolhub({})
    print(f"apply            {seconds(hub.apply, manifest(size)):.1f} s")
    print(f"apply, no change {seconds(hub.apply, manifest(size)):.1f} s")
    print(f"export           {seconds(hub.run, 'export'):.1f} s")


if __name__ == "__main__":
    main()
