"""Puts the page together, and writes it.

The run's text enters the page in one place, as JSON in which no `<` stands, and the script sets it only as text. The
page's policy lets nothing load, and nothing run but that script.
"""

import base64
import hashlib
import json
import os
from importlib import resources
from pathlib import Path
from string import Template

from pacc.running.options import StrPath
from pacc.running.stored import load_history, load_record
from pacc.temporal.settings import Temporal
from pacc.views.report.content import content_of
from pacc.views.report.trace import trace_of
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.journal import Journal
from pacc_runtime.values import Json

_SCRIPTS = ("common.js", "graph.js", "timeline.js", "details.js", "main.js")


def write_report(run_id: str, output: StrPath, journal: StrPath, engine: Temporal | None) -> None:
    path, record = Path(output), load_record(run_id, journal, engine)
    if engine is None:
        with Journal(Path(journal)) as opened:
            if Path(os.path.realpath(path)) in opened.files:
                raise UsageError(f"`{os.fspath(output)}` is the journal itself. Name another file.")
    history = load_history(run_id, journal, engine)
    page = page_of(content_of(record, trace_of(record.header, history)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise UsageError(f"Cannot write {os.fspath(output)}: {error.strerror}.") from None


def page_of(content: dict[str, Json]) -> str:
    style, script = _asset("page.css"), "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    data = json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(
        style=style, style_hash=_hash(style), script=script, script_hash=_hash(script), data=data
    )


def _asset(name: str) -> str:
    return (resources.files("pacc.views.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
