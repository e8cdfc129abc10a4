"""The index rules out files, and never one that matches."""

import contextlib
import errno
import mmap
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import re2
import stringzilla
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.documents import PICTURE, docx, paragraph, pdf, words
from tests.support.files import make_files
from toolhub.contracts import Root
from toolhub.guards.sandbox.paths import locate
from toolhub.kinds.files.index import kernel
from toolhub.kinds.files.index.answering import QueryResolver
from toolhub.kinds.files.index.building import build
from toolhub.kinds.files.index.catalog import Catalog
from toolhub.kinds.files.index.location import obstacle
from toolhub.kinds.files.index.messages import IndexQuery
from toolhub.kinds.files.index.mirror import Mirror
from toolhub.kinds.files.index.narrowing import NarrowedWalk, ask_or_start_watcher, query_for
from toolhub.kinds.files.index.needs import need_of
from toolhub.kinds.files.index.pieces import PIECE_BYTES
from toolhub.kinds.files.index.postings import Reader

pytestmark = pytest.mark.once

SYNTAX = r"""
    abc abc bca ſK a c ( ( ) ) (?: (?i) (?P<n> | ? * + {0} {2} {0,1} {,2} {00} { } [ ] [^ [:alpha:] [: . ^ $ -
    \ \. \w \b \Q \E \x61 \141 \pL \]
""".split()  # noqa: SIM905
LINES = [
    "",
    "a",
    "c",
    "ab",
    "abc",
    "abcc",
    "abcabc",
    "bca",
    "bc",
    "ABC",
    "sk",
    "abc.",
    "]",
    "abc{,2}",
    "abc{1,01}ab",
    "|",
    "ab]",
    "abcca",
]


def meets(need, folded):
    if isinstance(need, bytes):
        return need in folded
    return (all if need.every else any)(meets(each, folded) for each in need.parts)


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=7).map("".join))
@example("abc(?i)?")
@example("abc+?*")
@example("[]abc]")
@example("[[:alpha:]abc]")
@example("abc{00}")
@example("abc{1,01}ab")
@example("a(b|c)+c?a")
def test_a_line_that_matches_an_expression_holds_what_is_asked_of_the_index(expression):
    need, options = need_of(expression, regex=True), re2.Options()
    options.log_errors = options.case_sensitive = False
    with contextlib.suppress(re2.error):
        for line in filter(re2.compile(expression, options).search, LINES if need else []):
            assert meets(need, stringzilla.utf8_uncased_fold(line.encode())), line


def test_an_expression_of_many_short_choices_is_not_looked_up():
    assert need_of("if|in|is", regex=True)
    assert not need_of("|".join(first + second for first in "abcdefg" for second in "abcdefg"), regex=True)


def test_text_is_found_in_any_encoding_and_at_any_place_in_a_large_file(indexed, folder):
    files = {
        "report.docx": docx(paragraph("The quarterly figures")),
        "gbk.txt": "这是关于内存管理的中文说明文件。\n".encode("gbk") * 3,
        "wide.txt": "Grüße aus Köln\r\n".encode("utf-16"),
        "lines.txt": "".join(f"line {number:07}\n" for number in range(30_000)),
        "long.txt": "-" * (1_048_576 - 4) + "straddling" + "=" * 1_200_000,
        "picture.bin": bytes(range(256)) * 9,
        "broken.pdf": "not a document",
        "huge.txt": "figures\n" * 400_000,
        os.fsdecode(b"bad\xff.txt"): "oddly named",
        "/".join(["d"] * 101): "too deep",
    }
    make_files(folder, files)
    root = indexed(max_file_bytes=3_000_000)
    always = {"broken.pdf", "huge.txt"}
    keywords = ["内存管理", "GRÜSSE", "line 0004923", "-straddling=", "oddly", "quarterly fig"]
    names = ["gbk.txt", "wide.txt", "lines.txt", "long.txt", os.fsdecode(b"bad\xff.txt"), "report.docx"]
    for word, name in zip(keywords, names, strict=True):
        assert set(root.candidates(word)) - always == {name}
        assert "No matches" not in root.search(word)
    assert all(reason in root.search("absent") for reason in ("(binary)", "(unreadable)", "(over the size limit)"))
    # More files than the watcher names at once.
    assert root.search("filler", max_hits=1000, context=1).count("filler/") == 300
    root.same("list_files", glob="*", max_results=1000)


def test_a_sign_whose_usual_form_is_ascii_is_found_in_plain_text(files, folder):
    make_files(folder, {"greek.txt": "why;\n"})
    assert files.call("search_in_files", keyword="why\N{GREEK QUESTION MARK}") == "greek.txt:1: why;"


def test_only_the_pieces_of_a_large_file_that_may_match_are_read(indexed, folder):
    lines = [f"plain line é {number:07}\n" for number in range(30_000)]
    lines[20_000] = "the § quokka\n"
    make_files(folder, {"large.txt": "".join(lines) + "last: zq", "windows.txt": "".join(lines).replace("\n", "\r\n")})
    root = indexed()
    for word in ("QUOKKA", "§", "zq"):
        [(_, readings)] = root.answer(word).runs
        [(_, length, _)] = readings["large.txt"][1]
        assert length < 2 * PIECE_BYTES
        assert root.search(word, context=2).count("large.txt:") == 1
    assert "windows.txt:20001: the § quokka" in root.search("quokka")
    assert root.search(r"\Athe|kka\z", regex=True, path="large.txt") == "large.txt:20001: the § quokka"
    assert "one line at a time" in root.search("a\n")


def test_a_file_that_changes_after_its_pieces_were_named_is_read_whole(indexed, folder):
    make_files(folder, {"large.txt": "padding\n" * 10_000 + "quokka\n"})
    root = indexed()
    context = SimpleNamespace(principal=SimpleNamespace(tenant_id=root.host.tenant.pk), checkpoint=lambda: None)
    with locate(root.location.root, "") as place:
        walk = NarrowedWalk(context, place, query_for(place, "", False, "quokka"))
        with contextlib.closing(walk.runs()) as runs:
            assert next(runs).names == ["large.txt"]
            assert len(walk.pieces_of("large.txt", (folder / "large.txt").stat())) == 1
            (folder / "large.txt").write_text("quokka\n")
            assert walk.pieces_of("large.txt", (folder / "large.txt").stat()) is None


def test_a_common_word_is_found_on_every_page_and_notes_stop_where_the_reply_does(indexed, folder):
    make_files(folder, {f"many/{number:04}.txt": f"common {number}\n" for number in range(5200)})
    make_files(folder, {"many/0300.bin": bytes(range(256)), "many/5100.bin": bytes(range(256))})
    make_files(folder, {"many/4000.txt": "Common\n", "many/5199.txt": "Common\n", "short.txt": "檔案".encode("big5")})
    root = indexed()
    assert "Skipped 1 file (binary): many/0300.bin." in root.search("common", max_hits=1000)
    assert root.search("Common", case_sensitive=True).count("Common") == 2
    assert root.search(r"\b\d{3}9\b", regex=True, max_hits=1000).count("common") == 419
    assert "cannot be told" in root.search("naïve")
    assert "cannot be told" not in root.search("naive")


def test_a_reply_that_fills_early_asks_for_no_second_page(indexed, monkeypatch):
    def noting(location, query):
        pages.append(query.page)
        return ask_or_start_watcher(location, query)

    root, pages = indexed(), []
    monkeypatch.setattr("toolhub.kinds.files.index.narrowing.ask_or_start_watcher", noting)
    context = SimpleNamespace(principal=SimpleNamespace(tenant_id=root.host.tenant.pk), checkpoint=lambda: None)
    with locate(root.location.root, "") as place:
        runs = NarrowedWalk(context, place, query_for(place, "", False, "e")).runs()
        assert next(runs).names == ["a.txt"]
        assert pages == [0]
        assert list(runs)[-1].names == ["main.py"]
        assert pages == [0, 1]


def test_a_write_through_a_mapping_that_could_not_be_seen_is_found_by_the_checks(rooted, folder, monkeypatch):
    location = rooted().location
    monkeypatch.setattr("toolhub.kinds.files.index.mirror.open_inodes", set)
    with (folder / "a.txt").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        build(location)
        catalog, query = Catalog.load(location.current), IndexQuery("", folder.stat().st_ino, "", False, "hidden")
        with locate(location.root, "") as place, contextlib.closing(kernel.Events(0)) as events:
            mirror = Mirror(place, catalog, events)
            memory[:6] = b"hidden"
            mirror.check_some()
            assert QueryResolver(mirror, catalog, Reader(location.current)).resolve(query).runs == [
                ("", {"a.txt": None})
            ]


def test_files_for_which_no_watch_is_left_are_checked(rooted, folder, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "no watches")

    location, watch = rooted().location, kernel.Queue.add_watch
    build(location)
    monkeypatch.setattr(kernel.Queue, "add_watch", lambda *given: (refuse if "/" in given[1] else watch)(*given))
    catalog, query = Catalog.load(location.current), IndexQuery("", folder.stat().st_ino, "", False, "unwatched")
    with locate(location.root, "") as place, contextlib.closing(kernel.Events(0)) as events:
        resolver = QueryResolver(Mirror(place, catalog, events), catalog, Reader(location.current))
        assert resolver.resolve(query).runs == []
        (folder / "a.txt").write_text("unwatched\n")
        assert resolver.resolve(query).runs == [("", {"a.txt": None})]


@pytest.mark.parametrize(
    ("place", "kind", "refused"),
    [
        ("/srv/my\\040files", "nfs4", True),
        ("/srv", "fuse.sshfs", True),
        ("/srv/my\\040files/inner", "cifs", True),
        ("/srv/my", "nfs4", False),
        ("/srv", "xfs", False),
    ],
)
def test_a_root_on_a_mount_that_changes_unseen_gets_no_index(tmp_path, monkeypatch, place, kind, refused):
    (tmp_path / "mounts").write_text(f"1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:9 / {place} rw shared:1 - {kind} b rw\n")
    monkeypatch.setattr("toolhub.kinds.files.index.location.MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr("sys.platform", "linux")
    root = Root(id=1, name="r", path=Path("/srv/my files"))
    assert (kind in obstacle(root)) == refused
    monkeypatch.setattr("sys.platform", "darwin")
    assert "Only Linux" in obstacle(root)


def test_a_search_names_a_document_whose_text_was_cut(indexed, folder):
    body = paragraph("the opening") + paragraph("-" * 999_000) * 11 + paragraph("the ending")
    make_files(folder, {"long.docx": docx(body)})
    root, note = indexed(), "[Skipped the text past 10 MB in 1 document: long.docx.]"
    assert root.search("the ending") == f"No matches.\n{note}"
    # A second build carries over what the first one learnt.
    (folder / "later.txt").write_text("later")
    root.build()
    assert root.candidates("the ending") == []
    assert root.search("the ending") == f"No matches.\n{note}"
    assert root.search("the opening") == f"long.docx:1: the opening\n{note}"
    assert note not in root.search("filler", max_hits=1)
    assert root.search("the ending", glob="*.txt") == "No matches."


def test_an_indexed_search_names_pages_without_text(indexed, folder):
    make_files(folder, {"scan.pdf": pdf(words((72, 700, "Cover")), PICTURE)})
    root, note = indexed(), "[Skipped pages without text (2) in 1 document: scan.pdf.]"
    assert root.candidates("invoice") == []
    assert root.search("invoice") == f"No matches.\n{note}"
    assert root.search("cover") == f"scan.pdf:2: Cover\n{note}"
