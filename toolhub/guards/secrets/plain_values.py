"""Tells which header, query and environment values are plainly no secret. Every other value is taken for one.

The forms' script uses the two public patterns too, so they keep to the syntax that JavaScript shares.
"""

import re

from toolhub.guards.secrets.masking import SECRET_WORDS

#: A word has one case or a capital, and can be pronounced, which few random tokens can.
_WORD = r"(?!.*[^aeiouyAEIOUY]{5})(?:[A-Z]?[a-z]{1,15}|[A-Z]{1,15})"
_HOST = r"[a-z0-9-]{1,40}(?:\.[a-z0-9-]{1,40}){0,8}"
#: A path's part is short, and digits only follow its letters, unlike those of a key in a webhook's address.
_PART = r"(?:[A-Z]?[a-z]{1,20}[0-9]{0,3}|[0-9]{1,5})"
_PLAIN = (
    "",
    _WORD,
    r"-?[0-9]{1,5}(?:\.[0-9]{1,4}){0,3}(?: ?[A-Za-z]{1,3})?",  # A number, a size or a duration.
    r"v[0-9]{1,3}(?:\.[0-9]{1,4}){0,3}",
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:-preview)?",
    r"(?:[a-z]{2}[-_][A-Z]{2}|C)(?:\.[Uu][Tt][Ff]-?8)?|[Uu][Tt][Ff]-?8",
    r"[a-z]{2,6}-(?:north|south|east|west|central){1,2}-?[0-9]",
    r"(?:Africa|America|Asia|Australia|Europe|Pacific|Etc)/[A-Za-z_/]{1,30}",
    r"(?:application|text|image|audio|multipart|\*)/[a-z0-9.+*-]{1,60}(?:; ?charset=[\w-]{1,12})?",
    r"no-cache|no-store|XMLHttpRequest",
    # A token with dots differs from a host's name in that it mixes letters and digits.
    rf"(?!.*[0-9][a-z]+[0-9])(?:[\w.+-]{{1,40}}@)?{_HOST}\.[a-z]{{2,8}}(?::[0-9]{{1,5}})?",
    r"(?:localhost|[0-9.]{7,15}):[0-9]{1,5}",
    r"(?!.*[A-Za-z0-9]{24})(?:~|\.{1,2}|/(?:[a-z]{2,12}|Users|Volumes))(?:/[\w.@:/ -]*)?",
    rf"[a-z+]{{2,20}}://(?:[\w.-]{{0,40}}(?::x)?@)?{_HOST}(?::[0-9]{{1,5}})?(?:[/._?&=-]{{1,2}}{_PART}){{0,20}}/?",
)
PLAIN_VALUE = f"^(?:{'|'.join(_PLAIN)})$"
#: This is matched without regard to case.
SECRET_NAME = f"{SECRET_WORDS}|key$|appid$"

_PLAIN_VALUE, _SECRET_NAME = re.compile(PLAIN_VALUE), re.compile(SECRET_NAME, re.IGNORECASE)
_LONGEST_PLAIN = 2000
_PUBLIC_NAMES = frozenset({"accept", "accept-language", "content-type", "user-agent", "host", "path", "pythonpath"})
#: Under such a name even a word is the credential itself, unlike under `X-Auth-Mode` or `sort_key`.
_CREDENTIAL_ITSELF = re.compile(rf"(?:{SECRET_WORDS}|^key)$", re.IGNORECASE)


def names_a_credential(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def is_plain(name: str, value: str) -> bool:
    """Tell whether a named value is plainly no secret."""
    if names_a_credential(name):
        return not value
    # Toolhub fills these in itself, with a folder or a name.
    value = re.sub(r"\$\{caller\.\w+\}", "name", value).replace("${instance.data}", "/data")
    return name.lower() in _PUBLIC_NAMES or (len(value) <= _LONGEST_PLAIN and bool(_PLAIN_VALUE.match(value)))


def is_ordinary_word(name: str, value: str) -> bool:
    """Tell whether masking a named value would only spoil the results that happen to hold the same word."""
    return len(value) < 20 and bool(re.fullmatch(_WORD, value)) and not _CREDENTIAL_ITSELF.search(name)
