"""Reads an agent's `context`: before each run, and stored with it, so that a resume sees the same text."""

import logging
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable
from urllib.parse import urlsplit

from pacc_runtime.errors import UsageError
from pacc_runtime.text.lenient import ReadError
from pacc_runtime.text.places import decode_bytes
from pacc_runtime.values import Json, well_formed

_MAX_REFERENCE_BYTES = 1 << 20
_FETCH_SECONDS = 30.0
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@runtime_checkable
class ConductorContext(Protocol):
    """Conductor's `Context`, which has a `text` or a `url`."""

    text: str | None
    url: str | None
    headers: dict[str, str] | None
    required: bool
    max_bytes: int


Reference: TypeAlias = str | os.PathLike[str] | ConductorContext


def read_reference(reference: Reference) -> Json:
    """A Path is a file, a lone http(s) URL is a page, which is untrusted, and any other string is the text itself."""
    if isinstance(reference, os.PathLike):
        return {
            "name": f"the file {well_formed(Path(reference).name)}",
            "text": _read_file(Path(reference)),
            "untrusted": False,
        }
    if isinstance(reference, ConductorContext):
        return _note(reference.text or "") if reference.url is None else _page_of(reference, reference.url)
    if not isinstance(reference, str):
        raise UsageError(f"Context is text, a URL or a Path, and not a {type(reference).__name__}.")
    if reference.startswith(("http://", "https://")) and len(reference.split()) == 1:
        return _fetch(reference, {})
    return _note(reference)


def _note(text: str) -> Json:
    return {"name": "a note", "text": well_formed(text), "untrusted": False}


def _page_of(context: ConductorContext, url: str) -> Json:
    try:
        headers = {name: _VARIABLE.sub(_variable, value) for name, value in (context.headers or {}).items()}
        return _fetch(url, headers, context.max_bytes)
    except UsageError as error:
        if context.required:
            raise
        logging.getLogger("pacc").warning("%s The run goes on without it.", error)
        return _note("A page that was meant to stand here could not be fetched.")


def _variable(placeholder: re.Match[str]) -> str:
    if not (value := os.environ.get(placeholder[1], "").strip()):
        raise UsageError(f"A context's header needs the environment variable `{placeholder[1]}`.")
    return value


def _read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return _text_of(_bounded(file.read(_MAX_REFERENCE_BYTES + 1), str(path)), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read the context `{path}`: {error.strerror}.") from None


def _fetch(url: str, headers: Mapping[str, str], cut_at: int | None = None) -> Json:
    """The page is named without the URL's credentials or query, which may be secret."""
    import httpx2

    try:
        parts = urlsplit(url)
    except ValueError:
        raise UsageError("A context URL is malformed.") from None
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    deadline, data = time.monotonic() + _FETCH_SECONDS, b""
    try:
        with httpx2.stream("GET", url, headers=headers, timeout=_FETCH_SECONDS) as response:
            if not response.is_success:
                # A redirect is not followed: it could lead to a host that the user never named.
                raise UsageError(f"The context {name} answered with the status {response.status_code}.")
            for chunk in response.iter_bytes():
                is_cut = cut_at is not None and len(data) + len(chunk) > cut_at
                data = _bounded((data + chunk)[:cut_at], name)
                if is_cut:
                    # The cut may fall inside a character.
                    text = data.decode(response.encoding or "utf-8", "ignore") + "\n[The rest is cut off.]"
                    break
                if time.monotonic() > deadline:
                    raise UsageError(f"The context {name} took more than {_FETCH_SECONDS:g} seconds.")
            else:
                text = _text_of(data, name, response.charset_encoding)
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, LookupError) as error:
        raise UsageError(f"Cannot fetch the context {name}: {type(error).__name__}.") from None
    return {"name": f"the page {name}", "text": text, "untrusted": True}


def _text_of(data: bytes, name: str, charset: str | None = None) -> str:
    try:
        text = decode_bytes(data, charset)
    except ReadError as error:
        raise UsageError(f"Cannot read the context `{name}`. {error}") from None
    except (LookupError, ValueError):
        raise UsageError(
            f"Cannot read the context `{name}`: its charset {charset!r} is not usable."
        ) from None
    if "\0" in text:
        raise UsageError(f"Cannot read the context `{name}`: it is binary. Save it as UTF-8 text.")
    return well_formed(text)


def _bounded(data: bytes, name: str) -> bytes:
    if len(data) > _MAX_REFERENCE_BYTES:
        raise UsageError(f"The context `{name}` is larger than {_MAX_REFERENCE_BYTES >> 20} MB.")
    return data
