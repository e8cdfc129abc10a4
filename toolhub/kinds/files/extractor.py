"""A program that prints the text of the document on its standard input, one of its pages, or a smaller image.

After the text comes a NUL and a phrase that names what was left out, if anything was. The program starts once for each
file, so it imports only the reader that it needs.
"""

import contextlib
import io
import resource
import sys

from toolhub.formats.extraction.omissions import REFUSED_STATUS, Omissions, Refusal

#: Models see no more detail than this.
_IMAGE_PIXELS = 2048


def text_of(data: bytes, kind: str, max_bytes: int) -> bytes:
    if kind == "pdf":
        from toolhub.formats.extraction.pdf import read_lines
    else:
        from toolhub.formats.extraction.office import read_lines

    text, omissions = bytearray(), Omissions()
    for line in read_lines(data, omissions):
        text += f"{line}\n".replace("\0", "").encode(errors="replace")
        if len(text) > max_bytes:
            text = bytearray(text[:max_bytes].decode(errors="ignore").encode())
            omissions.add(f"the text past {max_bytes // 1_000_000} MB")
            break
    return bytes(text) + (b"\0" + omissions.phrase().encode(errors="replace") if omissions else b"")


def _smaller(file: io.BytesIO) -> bytes:
    from PIL import Image, ImageOps

    image = Image.open(file, formats=("JPEG", "PNG", "GIF", "WEBP", "BMP"))
    image.thumbnail((_IMAGE_PIXELS, _IMAGE_PIXELS))
    upright = ImageOps.exif_transpose(image)
    if upright.mode == "I;16":
        # Converting would clip these shades, not scale them.
        upright = upright.point(lambda shade: shade / 256)
    on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    on_white.convert("RGB").save(copy := io.BytesIO(), "JPEG", quality=85)
    return copy.getvalue()


def _output(data: bytes, kind: str, page: int, text_bytes: int) -> bytes:
    if page:
        from toolhub.formats.extraction.pdf import draw_page

        image, note = draw_page(data, page, _IMAGE_PIXELS)
        return note.encode() + b"\0" + image
    return _smaller(io.BytesIO(data)) if kind == "image" else text_of(data, kind, text_bytes)


def main(kind: str, page: int, text_bytes: int, memory_bytes: int, seconds: int) -> None:
    # The limit on processor time ends it even if Toolhub is gone.
    for limit, values in (
        (resource.RLIMIT_CORE, (0, 0)),
        (resource.RLIMIT_CPU, (seconds, seconds + 1)),
        (resource.RLIMIT_AS, (memory_bytes, memory_bytes)),
    ):
        # macOS has no limit on address space.
        with contextlib.suppress(ValueError):
            resource.setrlimit(limit, values)
    try:
        sys.stdout.buffer.write(_output(sys.stdin.buffer.read(), kind, page, text_bytes))
    except Refusal as refusal:
        sys.stdout.buffer.write(str(refusal).encode())
        sys.exit(REFUSED_STATUS)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
