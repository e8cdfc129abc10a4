import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import Folder, temporary_folder
from toolhub.kinds.files import text

pytestmark = pytest.mark.once

OPENINGS = {
    "utf-8": "",
    "utf-8-sig": "",
    "utf-16": "",
    "gbk": "这是一个测试文件\n",
    "shift_jis": "これはテストです\n",
}
_encodings = st.sampled_from(list(OPENINGS))
_texts = st.lists(
    st.sampled_from(["a", "b", "hit", "HIT", " ", "\t", "文", "表", "\n", "\r\n", "\r"]), max_size=120
).map("".join)


@given(_encodings, _texts, _texts, st.text("ab$\\1文", max_size=5))
def test_an_edit_changes_only_its_match(encoding, before, after, new):
    before = OPENINGS[encoding] + before
    with temporary_folder() as top:
        (top / "f").write_bytes(f"{before}<old>{after}".encode(encoding))
        Folder(top).call("edit_file", path="f", edits=[{"old_text": "<old>", "new_text": new}])
        assert (top / "f").read_bytes() == f"{before}{new}{after}".encode(encoding)


@given(_encodings, _texts, st.integers(1, 20), st.booleans(), st.integers(0, 2))
def test_reading_and_search_agree_with_a_plain_split_wherever_blocks_end(encoding, body, start, regex, context):
    content = f"{OPENINGS[encoding]}{body}."
    lines = dict(enumerate(re.split("\r\n|\r|\n", content), 1))
    hits = [number for number, line in lines.items() if "hit" in line.lower()]
    with temporary_folder() as top, patch.object(text, "BLOCK_BYTES", 20):
        (top / "f").write_bytes(content.encode(encoding))
        root = Folder(top)
        numbered = [f"{number}: {line}" for number, line in lines.items()]
        assert root.call("read_file", path="f", tail=start).split("\n") == numbered[-start:]
        found = root.call("search_in_files", keyword="hit", regex=regex, context=context).split("\n")
        assert [line for line in found if line not in ("--", "No matches.")] == [
            f"f:{number}: {line}" if number in hits else f"f-{number}- {line}"
            for number, line in lines.items()
            if any(abs(number - hit) <= context for hit in hits)
        ]
