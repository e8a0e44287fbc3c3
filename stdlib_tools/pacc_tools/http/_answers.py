"""Turns a server's answer into a result, or into the error that says what became of the request."""

import json
import re
from collections.abc import Collection
from typing import Any

from pacc_runtime import OutcomeUnknown, ToolError
from pacc_runtime.retry_after import MayAskForPause, retry_after
from pacc_tools._storage import file_encoding
from pacc_tools.http._exchange import Answer
from pacc_tools.http._policy import Scrubber

_EXCERPT_LENGTH = 500
# A gateway gave up on the server behind it, which may still have acted.
_GATEWAY_FAILURES = (502, 504)
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_TEXT_TYPE = re.compile(r"text/.*|.*[/+]xml")
_JSON_TYPE = re.compile(r".*[/+]json")


class HttpError(MayAskForPause):
    """A write was answered, and may have taken effect, but has no result."""


class _Unreadable(Exception):
    """Its text continues "the body ..."."""


def result_of(
    method: str, writes: bool, answer: Answer, accepted: Collection[int], scrubber: Scrubber
) -> Any:
    status = answer.status
    summary = (
        f"The {method} to `{answer.url.copy_with(query=None, fragment=None)}` was answered with {status}"
    )
    # 303 is how a server says that a write is done, and where to see it.
    if not (200 <= status < 300 or status in accepted or (status == 303 and writes)):
        failure = _error_type(writes, status)(f"{summary}.{_excerpt(answer, scrubber)}")
        failure.retry_after = retry_after(answer.headers)
        raise failure
    headers = {name: value for name, value in answer.headers.items() if name != "set-cookie"}
    try:
        result = {"url": str(answer.url), "headers": headers, "body": _body(answer)}
        return {"status": status, **scrubber.value(result)}
    except _Unreadable as error:
        problem = str(error)
    except RecursionError:
        problem = "is nested too deeply"
    raise (HttpError if writes else ToolError)(f"{summary}, but the body {problem}.")


def _error_type(writes: bool, status: int) -> type[MayAskForPause]:
    if not writes or 400 <= status < 500:
        return ToolError
    return OutcomeUnknown if status in _GATEWAY_FAILURES else HttpError


def _excerpt(answer: Answer, scrubber: Scrubber) -> str:
    if location := answer.headers.get("location"):
        text = f"Location: {location}"
    else:
        try:
            text = _text(answer)
        except _Unreadable:
            return ""
    # Scrubbed before it is cut, which could leave half a secret.
    text = " ".join(scrubber.text(text)[:_EXCERPT_LENGTH].split())
    return f" The server said: {json.dumps(text, ensure_ascii=False)}" if text else ""


def _body(answer: Answer) -> Any:
    text = _text(answer)
    if not _JSON_TYPE.fullmatch(_media_type(answer)):
        return text
    try:
        return json.loads(text) if text.strip() else None
    except ValueError as error:
        raise _Unreadable(f"is not the JSON that its type says: {error}") from None


def _media_type(answer: Answer) -> str:
    return str(answer.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _text(answer: Answer) -> str:
    if (content := answer.content) is None:
        raise _Unreadable(answer.problem)
    media_type = _media_type(answer)
    encoding = _declared_encoding(answer, content) or json.detect_encoding(content)
    try:
        # Pages often hold a stray byte, which U+FFFD then marks. In data, it would be a silent change.
        text = content.decode(encoding, "replace" if _TEXT_TYPE.fullmatch(media_type) else "strict")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise _Unreadable(
            f"is not {encoding.upper()} text or JSON: its type is `{media_type or 'not given'}`"
        )
    return text.removeprefix("\ufeff")


def _declared_encoding(answer: Answer, content: bytes) -> str | None:
    declared = _CHARSET.search(answer.headers.get("content-type", ""))
    if declared is None and _media_type(answer).endswith(("html", "xml")):
        declared = _CHARSET.search(content[:1024].decode("latin-1"))
    try:
        return file_encoding(declared[1]) if declared else None
    except ToolError:
        return None
