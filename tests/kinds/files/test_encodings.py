from unittest.mock import patch

import pytest

from tests.support.files import Folder, make_files
from toolhub.kinds.files import text

pytestmark = pytest.mark.once

OTHER_CODE_PAGES = [
    ("cp1251", "Привет, это отчёт за январь"),
    ("koi8-r", "Привет, это отчет за январь"),
    ("cp866", "Привет, это отчет за январь"),
    ("euc_jp", "これは一月の報告書です"),
    ("iso2022_jp", "これは一月の報告書です"),
    ("cp950", "這個檔案的價格是€5\uff5e謝謝"),
    ("big5hkscs", "這個檔案是香港嘅文件"),
    ("euc_kr", "이것은 일월 보고서입니다"),
    ("cp1250", "Nie można otworzyć pliku, ponieważ już został usunięty. Sprawdź ścieżkę"),
    ("cp1253", "Αυτή είναι η αναφορά του μήνα"),
    ("cp1254", "Dosya açılamadı, çünkü başka bir işlem kullanıyor"),
    ("cp1255", "זהו הדוח של חודש ינואר"),
    ("cp874", "นี่คือรายงานประจำเดือน"),
]
SHORT = [
    *(("cp1252", line) for line in ("café", "naïve", "price: £5", "© Acme", "10 µm", "it\u2019s", "Müller;Köln")),
    *(("gbk", line) for line in ("你好", "中文", "姓名,年龄")),
    *(("big5", line) for line in ("你好世界", "中文測試")),
    *(("shift_jis", line) for line in ("東京", "テスト", "日本語")),
]


def test_other_code_pages_are_read_searched_and_edited_as_they_are(files, folder):
    for encoding, line in OTHER_CODE_PAGES:
        make_files(folder, {"f": f"{line}\nold\n".encode(encoding)})
        assert files.call("read_file", path="f") == f"1: {line}\n2: old"
        assert files.call("search_in_files", keyword=line[-9:], path="f") == f"f:1: {line}"
        files.call("edit_file", path="f", edits=[{"old_text": "old", "new_text": line}])
        assert (folder / "f").read_bytes() == f"{line}\n{line}\n".encode(encoding)


def test_a_word_or_two_in_a_usual_encoding_is_read_rightly(files, folder):
    for encoding, line in SHORT:
        make_files(folder, {"f": f"{line}\n".encode(encoding)})
        assert files.call("read_file", path="f").splitlines()[0] == f"1: {line}"


def test_an_encoding_in_doubt_is_named_and_takes_no_character_that_depends_on_it(files, folder):
    make_files(folder, {"f": "price: £5\n".encode("cp1252")})
    assert "cannot be told: it is read as cp1252, but may be" in files.call("read_file", path="f")
    assert "do not agree on 'è'" in files.error("write_file", path="f", content="très", append=True)
    files.call("edit_file", path="f", edits=[{"old_text": "£5", "new_text": "£6 or £7"}])
    assert (folder / "f").read_bytes() == "price: £6 or £7\n".encode("cp1252")


def test_unmarked_utf16_that_is_also_valid_utf8_is_never_changed_as_utf8(files, folder):
    make_files(folder, {"f": (before := "你好世界\r\n测试\r\n".encode("utf-16-le"))})
    assert "binary" in files.error("write_file", path="f", content="more\n", append=True)
    assert (folder / "f").read_bytes() == before


@pytest.mark.parametrize("word", ["測試", "隱藏", "選擇模式", "中文"])
def test_a_word_that_fits_several_encodings_is_never_read_or_changed_without_saying_so(files, folder, word):
    make_files(folder, {"f": f"{word}\nold\n".encode("big5")})
    assert "cannot be told" in files.call("read_file", path="f")
    assert "cannot be told" in files.call("edit_file", path="f", edits=[{"old_text": "old", "new_text": "new"}])
    assert "cannot be told" in files.call("write_file", path="f", content="more", append=True)


def test_a_stray_byte_in_a_code_page_does_not_garble_it_silently(files, folder):
    line = "これは一月の報告書です\n".encode("shift_jis")
    make_files(folder, {"cut": line + b"\xe4\n" + line, "euro": "这个文件的价格是".encode("gbk") + b"\x80 5\n"})
    assert "cannot be told" in files.call("read_file", path="cut")
    assert files.call("read_file", path="euro") == "1: 这个文件的价格是\ufffd 5"


def test_text_is_edited_as_it_was_read(files, folder):
    make_files(folder, {"big5": "這個檔案\uff5e測試\n".encode("cp950"), "jis": "一月の報告書".encode("iso2022_jp")})
    read = files.call("read_file", path="big5").removeprefix("1: ")
    files.call("edit_file", path="big5", edits=[{"old_text": read, "new_text": "好"}])
    files.call("edit_file", path="jis", edits=[{"old_text": "報告", "new_text": "PDF 文"}])
    assert (folder / "jis").read_bytes() == "一月のPDF 文書".encode("iso2022_jp")


def test_iso_2022_is_read_rightly_wherever_blocks_end(folder):
    for padding in range(45):
        line = "x" * padding + "一月の 報告書です a これは" * 3
        make_files(folder, {"f": f"{line}\n{line}".encode("iso2022_jp")})
        with patch.object(text, "BLOCK_BYTES", 40):
            assert Folder(folder).call("read_file", path="f") == f"1: {line}\n2: {line}"


def test_a_block_that_holds_only_a_line_end_before_an_escape_is_passed(folder):
    data = "報告書".encode("iso2022_jp").ljust(39) + b"\r" + "です".encode("iso2022_jp").ljust(80)
    for extra in range(45):
        make_files(folder, {"f": data.replace(b" \r", b" " * (extra + 1) + b"\r")})
        with patch.object(text, "BLOCK_BYTES", 40):
            assert Folder(folder).call("read_file", path="f").split() == ["1:", "報告書", "2:", "です"]


def test_an_edit_keeps_the_rarer_spelling_of_a_character(files, folder):
    line, numeral = "これは一月の報告書です".encode("cp932"), b"\xfa\x4a"
    make_files(folder, {"f": line + numeral + b" a\r\nb " + numeral})
    edits = [{"old_text": "a\nb", "new_text": "文"}, {"old_text": "文", "new_text": "c"}]
    files.call("edit_file", path="f", edits=edits)
    assert (folder / "f").read_bytes() == line + numeral + b" c " + numeral


@pytest.mark.parametrize("lines", [9, 9000])
def test_an_escape_that_pythons_codec_cannot_take_spoils_only_its_own_file(folder, lines):
    data = "これは日本語の文章です。今日はいい天気ですね。\n".encode("iso2022_jp") * lines + b"\x1b.J\x1bNa\n"
    make_files(folder, {"odd.txt": data, "plain.txt": "needle"})
    assert "plain.txt" in Folder(folder).call("search_in_files", keyword="needle")
    assert "damaged" in Folder(folder).attempt("edit_file", path="odd.txt", edits=[{"old_text": "a", "new_text": "b"}])


def test_a_run_of_kanji_that_is_longer_than_a_block_is_read_to_its_end(folder):
    run = "一月の報告書です" * (text.BLOCK_BYTES // 5)
    make_files(folder, {"f": f"{run}終わり\nplain\n{run}最後\n".encode("iso2022_jp")})
    files = Folder(folder)
    assert files.call("search_in_files", keyword="最後").startswith("f:3: …")
    assert files.call("read_file", path="f", start_line=3, start_column=len(run) - 1) == "3: です最後"
    assert files.call("read_file", path="f", end_line=2, start_column=len(run) + 1) == "1: 終わり\n2: plain"


def test_short_baltic_turkish_or_central_european_text_is_never_misread_without_a_note(folder):
    samples = {
        "cp1257": ["Rīga", "ačiū", "Šiauliai", "Klaipėda", "Jānis Bērziņš", "Liepāja", "sąskaita", "Šokolaad"],
        "cp1254": ["İstanbul", "Iğdır", "teşekkürler", "Ayşe Yılmaz", "dağ"],
        "cp1250": ["Wrocław", "Plzeň", "Győr", "Gdańsk"],
    }
    for encoding, lines in samples.items():
        for line in lines:
            make_files(folder, {"f": line.encode(encoding)})
            read = Folder(folder).call("read_file", path="f")
            assert read == f"1: {line}" or "cannot be told" in read
    for line in ("Größe", "café", "Müller;Köln"):
        make_files(folder, {"f": line.encode("cp1252")})
        assert Folder(folder).call("read_file", path="f") == f"1: {line}"
