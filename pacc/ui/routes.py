"""The page's addresses. A GET only reads. The HTML is fixed, and runs reach it as JSON that scripts set as text."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from functools import cache
from importlib import resources
from string import Template
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from pacc.engine.options import NAME, RunFilters
from pacc.ui.desk import Desk, Place
from pacc.ui.questions import Answer
from pacc.views.report.page import Additions, page_of, shared_style
from pacc_runtime.errors import PaccError, RunNotFound, UsageError
from pacc_runtime.journal.journal import RunStatus
from pacc_runtime.limits import MAX_SOURCE_BYTES
from pacc_runtime.values import Json, well_formed

_T = TypeVar("_T")
_SCRIPTS = ("common.js", "card.js", "cards.js", "inbox.js", "runs.js", "run.js")


class _Answers(BaseModel):
    by: str
    answers: Annotated[list[Answer], Field(max_length=1000)]


class _Action(BaseModel):
    run: str
    action: Literal["resume", "retry", "cancel", "undo"]


class _Shown(BaseModel):
    run: str
    calls: dict[str, str]


def app_for(desk: Desk) -> Starlette:
    def run_page(request: Request) -> Response:
        additions = Additions(head=_asset("head.html"), bar=_asset("bar.html"), answers=_asset("run.html"))
        return HTMLResponse(
            well_formed(page_of(desk.run(_param(request, "id", str, ""))["report"], additions))
        )

    def inbox(request: Request) -> Response:
        start = _read(Place, text) if (text := request.query_params.get("from")) else None
        return _json(request, desk.inbox(start, request.query_params.get("run"), **_filters(request)))

    def runs(request: Request) -> Response:
        page = _param(request, "page", Annotated[int, Field(ge=1)], 1)
        filters = _filters(request) | {"status": _param(request, "status", RunStatus, None)}
        return _json(request, desk.runs(page, **filters))

    def run(request: Request) -> Response:
        return _json(request, desk.run(_param(request, "id", str, "")))

    def fates(shown: _Shown) -> Json:
        return desk.fates(shown.run, shown.calls)

    def answer(given: _Answers) -> Json:
        if not NAME.holds(by := " ".join(given.by.split())):
            raise UsageError(f"Your name is kept with the answer, and must be {NAME.expected}.")
        return desk.answer(given.answers, by)

    def act(given: _Action) -> None:
        desk.act(given.run, given.action)

    script = "\n".join(['"use strict";', "{", *map(_asset, _SCRIPTS), "}"])
    return Starlette(
        routes=[
            _fixed("/", _page("Inbox", "inbox.html"), "text/html"),
            _fixed("/runs", _page("Runs", "runs.html"), "text/html"),
            _fixed("/ui.js", script, "text/javascript"),
            _fixed("/ui.css", _asset("ui.css"), "text/css"),
            _fixed("/shared.css", shared_style(), "text/css"),
            _fixed("/icon.svg", _asset("icon.svg"), "image/svg+xml"),
            Route("/run", run_page),
            Route("/api/inbox", inbox),
            Route("/api/runs", runs),
            Route("/api/run", run),
            Route("/api/fates", _posted(_Shown, fates), methods=["POST"]),
            Route("/api/answers", _posted(_Answers, answer), methods=["POST"]),
            Route("/api/actions", _posted(_Action, act), methods=["POST"]),
        ],
        exception_handlers={PaccError: _refused},
    )


def _fixed(path: str, text: str, media_type: str) -> Route:
    return Route(path, lambda request: Response(text, media_type=media_type))


def _page(title: str, body: str) -> str:
    parts = {"head": _asset("head.html"), "bar": _asset("bar.html"), "body": _asset(body)}
    return Template(_asset("page.html")).substitute(parts, title=title)


def _posted(shape: type[_T], handle: Callable[[_T], Json]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > MAX_SOURCE_BYTES:
                return PlainTextResponse(f"That is larger than {MAX_SOURCE_BYTES >> 20} MB.", 413)
        return _json(request, await run_in_threadpool(handle, _read(shape, body)))

    return endpoint


def _read(shape: type[_T], text: str | bytearray) -> _T:
    try:
        return TypeAdapter(shape).validate_json(text)
    except ValidationError as error:
        raise _misfit(error, "request") from None


def _param(request: Request, name: str, shape: Json, default: Json) -> Json:
    try:
        return (
            TypeAdapter(shape).validate_python(text) if (text := request.query_params.get(name)) else default
        )
    except ValidationError as error:
        raise _misfit(error, name) from None


def _misfit(error: ValidationError, name: str) -> UsageError:
    first = error.errors()[0]
    return UsageError(f"`{'.'.join(map(str, [name, *first['loc']]))}` cannot be used. {first['msg']}.")


def _filters(request: Request) -> RunFilters:
    filters = RunFilters(search=request.query_params.get("search", "").strip())
    if scope := request.query_params.get("scope", "").strip():
        filters["scope"] = scope
    return filters


def _json(request: Request, value: Json) -> Response:
    """An open page asks again and again, and is sent only what has changed."""
    body = json.dumps(value, separators=(",", ":")).encode()
    headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
    if request.method == "GET" and request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")


def _refused(request: Request, error: Exception) -> Response:
    status = 404 if isinstance(error, RunNotFound) else 400 if isinstance(error, UsageError) else 503
    return PlainTextResponse(well_formed(str(error)), status)


@cache
def _asset(name: str) -> str:
    return (resources.files("pacc.ui") / "assets" / name).read_text(encoding="utf-8")
