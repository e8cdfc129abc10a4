"""Turns a whole file into text. Uploads, manifests, API documents and piped input are all read here."""

from toolhub.formats.encodings import NotText, damaged_escape, encoding_of


def decode_text(data: bytes) -> str:
    """Decode a file in whatever encoding it was saved, or raise NotText.

    The text is going to be stored or acted on, so an uncertain encoding or a damaged byte is refused.
    """
    encoding = encoding_of(data)
    if encoding.guessed and not encoding.is_likely:
        other = encoding.rival or "another"
        message = f"The file's encoding cannot be told: it may be {encoding.name} or {other}. Save it as UTF-8."
        raise NotText(message, "ambiguous")
    body = data.removeprefix(encoding.byte_order_mark)
    try:
        return body.decode(encoding.name)
    except UnicodeDecodeError as error:
        line = body[: error.start].decode(encoding.name).count("\n") + 1
        raise NotText(f"Line {line} is not valid {encoding.name}. Save the file as UTF-8.", "unreadable") from None
    except RuntimeError:
        raise damaged_escape() from None
