"""Text from a file's bytes, as editors and shells save it: UTF-8, UTF-16 or UTF-32, with or without a BOM.

A legacy code page cannot be told from another, so it is refused and never guessed.
"""

import codecs

from pacc_runtime.text.places import Place, ReadError, Source

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
    (codecs.BOM_UTF8, "UTF-8"),
)
_SAMPLE_BYTES = 4096


class EncodingError(ReadError):
    """`text` is the file as far as it can be shown, which `offset` points into."""

    text = ""


def decode_bytes(data: bytes) -> str:
    """The text, without its BOM. Line ends stay as they are."""
    mark, encoding = next(
        (entry for entry in _MARKS if data.startswith(entry[0])), (b"", _unmarked_encoding(data))
    )
    body = data[len(mark) :]
    try:
        return body.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise _undecodable(body, encoding, error) from None


def _unmarked_encoding(data: bytes) -> str:
    """Text holds no NUL, and JSON is largely ASCII, so the lanes that zero bytes fall in give the width."""
    sample = data[:_SAMPLE_BYTES]
    if len(sample) >= 4:
        if not any(sample[3::4]) and sample[2::4].count(0) * 8 > len(sample) and any(sample[0::4]):
            return "UTF-32-LE"
        if not any(sample[0::4]) and sample[1::4].count(0) * 8 > len(sample) and any(sample[3::4]):
            return "UTF-32-BE"
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if abs(even - odd) * 32 > len(sample):
        return "UTF-16-LE" if odd > even else "UTF-16-BE"
    return "UTF-8"


def _undecodable(body: bytes, encoding: str, error: UnicodeDecodeError) -> EncodingError:
    before = body[: error.start].decode(encoding)
    line, _ = Source(before).locate(Place(len(before))) or (1, 1)
    if error.reason == "truncated data":
        fault = EncodingError(
            f"The {encoding} text is cut off in the middle of a character, on line {line}.",
            len(before),
            "truncated",
        )
    else:
        fault = EncodingError(
            f"The text is not valid {encoding}: byte 0x{body[error.start]:02X} on line {line} starts no "
            "character. It may be in a legacy encoding such as Windows-1252; save the file as UTF-8.",
            len(before),
        )
    fault.text = before + body[error.start : error.start + _SAMPLE_BYTES].decode(encoding, "replace")
    return fault
