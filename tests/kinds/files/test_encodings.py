import pytest

from tests.support.files import make_files

pytestmark = pytest.mark.once

OTHER_CODE_PAGES = [
    ("cp1251", "Привет, это отчёт за январь"),
    ("koi8-r", "Привет, это отчет за январь"),
    ("cp866", "Привет, это отчет за январь"),
    ("euc_jp", "これは一月の報告書です"),
    ("euc_kr", "이것은 일월 보고서입니다"),
    ("cp1250", "Nie można otworzyć pliku, ponieważ już został usunięty"),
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
