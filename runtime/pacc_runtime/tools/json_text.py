"""The lenient JSON reader, as tools may use it: with the standard library's error, and imported on first use."""

import json

from pacc_runtime.values import Json


def parse_json(text: str) -> Json:
    """The value of JSON as people write it: with comments, trailing commas, unquoted keys or Python's literals.

    Raises `json.JSONDecodeError` for text that is broken or cut off, repeats a key, or holds NaN.
    """
    from pacc_runtime.text.lenient import ReadError, read_json

    try:
        return read_json(text)
    except ReadError as error:
        raise json.JSONDecodeError(error.message, text, error.offset) from None
