"""Formats a workbook's dates and times, which anydoc would give in ISO form whatever their number format."""

import datetime
import re

#: The other built-in date formats depend on the reader's language, so they keep the ISO form.
BUILT_IN_FORMATS = {
    "15": "d-mmm-yy",
    "16": "d-mmm",
    "17": "mmm-yy",
    "18": "h:mm AM/PM",
    "19": "h:mm:ss AM/PM",
    "20": "h:mm",
    "21": "h:mm:ss",
    "45": "mm:ss",
    "47": "mm:ss.0",
}
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]|am/pm|y+|m+|d+|h+|s+|(?<=s)\.0{1,6}|.', re.IGNORECASE)
_ENGLISH = re.compile(r"\[\$-(0?[48]09|en-\w+)]", re.IGNORECASE)
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)]", re.IGNORECASE)
#: A language changes only the names in a date, unless it is F400 or F800, which stand for the reader's own form.
_LANGUAGE = re.compile(r"\[\$-(?!F[48]00)[0-9A-F]{3,4}](?!.*(mmm|ddd|am/pm))", re.IGNORECASE)
#: These are digits, elapsed times, eras, and other languages or calendars.
_UNSUPPORTED = re.compile(r"[0#?@\[]|[abeg]$", re.IGNORECASE)
#: Before this day number, Excel counts a 29 February 1900 that never was.
_FIRST_TRUE_DAY = 61
_LAST_DAY = 2_957_000


def date_tokens(code: str) -> list[str]:
    """Split a number format into its parts, or return none if it is not a date format that can be followed here."""
    for ignored in (_ENGLISH, _COLOUR, _LANGUAGE):
        code = ignored.sub("", code)
    tokens: list[str] = _TOKEN.findall(code.removesuffix(";@"))
    is_date = any(each[0] in "ymdhsYMDHS" for each in tokens)
    return tokens if is_date and ";" not in tokens and not any(map(_UNSUPPORTED.match, tokens)) else []


def format_date(days: float, tokens: list[str], *, from_1904: bool) -> str | None:
    """Return the text for a day number, or None if it is no date."""
    fields = [each.lower() for each in tokens]
    if not (0 if from_1904 or not any(each[0] in "yd" for each in fields) else _FIRST_TRUE_DAY) <= days < _LAST_DAY:
        return None
    epoch = datetime.datetime(1904, 1, 1) if from_1904 else datetime.datetime(1899, 12, 30)
    decimals = max((len(each) - 1 for each in fields if each.startswith(".0")), default=0)
    moment = epoch + datetime.timedelta(seconds=round(days * 86_400, decimals))
    numbers = {"d": moment.day, "h": (moment.hour % 12 or 12) if "am/pm" in fields else moment.hour, "s": moment.second}
    names = {"am/pm": "%p", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "y": "%y", "yy": "%y"}
    units = "".join(each[0] if each[0] in "ymdhs" else " " for each in fields)
    text = ""
    for index, (token, field) in enumerate(zip(tokens, fields, strict=True)):
        if field in names or field[0] == "y":
            text += moment.strftime(names.get(field, "%Y"))
        elif field[0] == "m":
            is_minutes = units[:index].rstrip().endswith("h") or units[index + 1 :].lstrip().startswith("s")
            text += (
                f"{moment:%B}"[0]
                if len(field) > 4
                else f"{moment.minute if is_minutes else moment.month:0{len(field)}}"
            )
        elif field[0] in numbers:
            text += f"{numbers[field[0]]:0{min(len(field), 2)}}"
        elif field.startswith(".0"):
            text += f"{moment.microsecond / 1e6:.{decimals}f}"[1:]
        elif field[0] not in "_*":
            text += token.removeprefix("\\").strip('"')
    return text
