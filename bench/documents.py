"""Rightness and processor time on a folder of documents, beside markitdown.

The folder's `expected.json` says what is right: {"a.pdf": {"has": ["7.5%"], "lacks": ["0.075"]}}. White space and
backslashes are ignored in the comparison. A document without an entry is only timed.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from toolhub.formats.encodings import NotText
from toolhub.kinds.files import documents, extractor

#: This program prints its own start-up time, and then the text and time of each file that it is given.
PEER = """
import json, sys, time
from markitdown import MarkItDown
converter = MarkItDown()
print(time.process_time())
for path in sys.argv[1:]:
    began = time.process_time()
    try:
        text = converter.convert_local(path).markdown
    except Exception:
        text = None
    print(json.dumps([text, time.process_time() - began]))
"""


class Reading(NamedTuple):
    #: This is None if the document was refused.
    text: str | None
    converting_seconds: float
    #: This includes the start of a process for the one document.
    total_seconds: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("python", help="The Python of an environment with markitdown[pdf,docx,xlsx,xls,pptx].")
    options = parser.parse_args()
    paths = sorted(each for each in options.folder.iterdir() if documents.is_document(each.name))
    expected = json.loads((options.folder / "expected.json").read_text())
    readers = {"Toolhub": _read_with_toolhub(paths), "markitdown": _read_with_markitdown(paths, options.python)}
    for name, readings in readers.items():
        wrong = [
            path.name for path in paths if path.name in expected and not _is_right(readings[path], expected[path.name])
        ]
        judged, read = (
            sum(path.name in expected for path in paths),
            sum(each.text is not None for each in readings.values()),
        )
        print(f"{name}: read {read} of {len(paths)}, right on {judged - len(wrong)} of {judged}. Wrong: {wrong}")
    groups = defaultdict(list)
    for path in paths:
        if all(readings[path].text is not None for readings in readers.values()):
            groups[path.suffix.lower()].append(path)
    print("Processor seconds on the documents that both read, as Toolhub / markitdown:")
    for label, group in [*sorted(groups.items()), ("all", [path for each in groups.values() for path in each])]:
        figures = []
        for title, field in (("converting", "converting_seconds"), ("with a process each", "total_seconds")):
            ours, theirs = (sum(getattr(readings[path], field) for path in group) for readings in readers.values())
            figures.append(f"{title} {ours:.2f} / {theirs:.2f} ({theirs / ours:.1f}x)")
        print(f"{label:>6} {len(group):3} files: {', '.join(figures)}")


def _read_with_toolhub(paths: list[Path]) -> dict[Path, Reading]:
    readings = {}
    for path in paths:
        began = _children_seconds()
        try:
            with path.open("rb") as file:
                text, _ = documents.text_of(file.fileno(), os.fstat(file.fileno()), path.name, lambda: None)
        except NotText:
            readings[path] = Reading(None, 0, 0)
            continue
        total, began = _children_seconds() - began, time.process_time()
        extractor.text_of(path.read_bytes(), path.suffix[1:].lower(), documents.MAX_TEXT_BYTES)
        readings[path] = Reading(text.decode(), time.process_time() - began, total)
    return readings


def _read_with_markitdown(paths: list[Path], python: str) -> dict[Path, Reading]:
    output = subprocess.run([python, "-c", PEER, *paths], capture_output=True, text=True, check=True).stdout
    start_seconds, *results = map(json.loads, output.splitlines())
    return {
        path: Reading(text, seconds, start_seconds + seconds)
        for path, (text, seconds) in zip(paths, results, strict=True)
    }


def _is_right(reading: Reading, expected: dict[str, list[str]]) -> bool:
    def holds(phrase: str) -> bool:
        return re.sub(r"[\s\\]", "", phrase) in text

    text = re.sub(r"[\s\\]", "", reading.text or "")
    return bool(text) and all(map(holds, expected.get("has", ()))) and not any(map(holds, expected.get("lacks", ())))


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
