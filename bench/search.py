"""An unindexed search of a tree over stdio, beside `rg -j1` on the same core, with the same lines from both."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.files import Stdio
from bench.servers import SERVER_CORE, TOOLHUB

QUERIES = [
    ({"keyword": "no_such_text_anywhere"}, ["-F", "-i"]),
    ({"keyword": "no_such_text_anywhere", "case_sensitive": True}, ["-F"]),
    ({"keyword": "kmem_cache_shrink"}, ["-F", "-i"]),
    ({"keyword": "Björn"}, ["-F", "-i"]),
    ({"keyword": r"zswap_\w+_pool\(", "regex": True, "case_sensitive": True}, []),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="Such as Debian's linux-source-6.1, unpacked.")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        toolhub = Stdio([TOOLHUB, "stdio", "--root", str(options.tree)], os.environ | {"TOOLHUB_HOME": home})
        try:
            for query, flags in QUERIES:
                command = ["taskset", "-c", str(SERVER_CORE), "rg", "-j1", "-n", "--hidden", *flags, query["keyword"]]
                ours, theirs = [], []
                for _ in range(options.rounds):
                    began = time.perf_counter()
                    found = subprocess.run(command, cwd=options.tree, stdin=subprocess.DEVNULL, capture_output=True)
                    theirs.append((time.perf_counter() - began) * 1000)
                    ours.append(toolhub.timed("search_in_files", query | {"max_hits": 1000}, ""))
                if _places(toolhub.content[0]["text"]) != (places := _places(found.stdout.decode(errors="replace"))):
                    raise RuntimeError(f"The lines differ for {query}")
                mine, other = statistics.median(ours), statistics.median(theirs)
                print(f"{query}: {len(places)} hits, Toolhub {mine:.0f} ms, rg {other:.0f} ms ({mine / other:.2f}x)")
        finally:
            toolhub.close()


def _places(answer: str) -> set[tuple[str, ...]]:
    return {tuple(line.split(":")[:2]) for line in answer.split("\n") if ":" in line and not line.startswith("[")}


if __name__ == "__main__":
    main()
