"""Reference context for the planner. It is read before a run begins and stored with it, so a resume sees the same."""

import os
import time
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

from pacc_runtime.errors import UsageError
from pacc_runtime.text.decoding import decode_bytes
from pacc_runtime.text.lenient import ReadError
from pacc_runtime.values import Json, well_formed

Reference: TypeAlias = str | os.PathLike[str]

MAX_REFERENCE_BYTES = 1 << 20

_FETCH_SECONDS = 30.0


def read_reference(reference: Reference) -> Json:
    """A Path is a file, a lone http(s) URL is a page, which is untrusted, and any other string is the text itself."""
    if isinstance(reference, os.PathLike):
        return {
            "name": f"the file {well_formed(Path(reference).name)}",
            "text": _read_file(Path(reference)),
            "untrusted": False,
        }
    if not isinstance(reference, str):
        raise UsageError(f"Context is text, a URL or a Path, and not a {type(reference).__name__}.")
    if reference.startswith(("http://", "https://")) and len(reference.split()) == 1:
        name, text = _fetch(reference)
        return {"name": f"the page {name}", "text": text, "untrusted": True}
    return {"name": "a note", "text": well_formed(reference), "untrusted": False}


def _read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode_bytes(_bounded(file.read(MAX_REFERENCE_BYTES + 1), str(path)))
    except OSError as error:
        raise UsageError(f"Cannot read the context `{path}`: {error.strerror}.") from None
    except ReadError as error:
        raise UsageError(f"Cannot read the context `{path}`. {error}") from None


def _fetch(url: str) -> tuple[str, str]:
    """The URL without credentials or query, which may be secret, and the page's text."""
    import httpx2

    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("A context URL is malformed.") from None
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    deadline, data = time.monotonic() + _FETCH_SECONDS, b""
    try:
        with httpx2.stream("GET", url, timeout=_FETCH_SECONDS) as response:
            if not response.is_success:
                # A redirect is not followed: it could lead to a host that the user never named.
                raise UsageError(f"The context {name} answered with the status {response.status_code}.")
            for chunk in response.iter_bytes():
                data = _bounded(data + chunk, name)
                if time.monotonic() > deadline:
                    raise UsageError(f"The context {name} took more than {_FETCH_SECONDS:g} seconds.")
            return name, well_formed(data.decode(response.encoding or "utf-8", "replace"))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise UsageError(f"Cannot fetch the context {name}: {type(error).__name__}.") from None


def _bounded(data: bytes, name: str) -> bytes:
    if len(data) > MAX_REFERENCE_BYTES:
        raise UsageError(f"The context `{name}` is larger than {MAX_REFERENCE_BYTES >> 20} MB.")
    return data
