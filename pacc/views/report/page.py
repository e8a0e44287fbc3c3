"""The HTML that shows a report's content: a file of its own, or a page that a server has added to.

The run's text enters the page in one place, as JSON with every `<` escaped, and the script sets it only as text. The
page's content security policy lets nothing load, and nothing run but that script, unless a server widens it to itself.
"""

import base64
import hashlib
import json
import os
from functools import cache
from importlib import resources
from pathlib import Path
from string import Template

import attrs

from pacc.engine.options import StrPath
from pacc.engine.runs import check_output_path, load_record
from pacc.engine.temporal.settings import Temporal
from pacc.views.commands import journal_flags
from pacc.views.report.content import ON_TEMPORAL, content_of
from pacc_runtime.errors import UsageError
from pacc_runtime.values import Json

_SCRIPTS = ("common.js", "graph.js", "timeline.js", "banners.js", "details.js", "main.js")


@attrs.frozen(kw_only=True)
class Additions:
    """What a server adds to the page. Each is HTML, and is not escaped.

    Its scripts can call `paccReport.update(content)`, which keeps what is picked, the filter and the scrolling.
    """

    # At the end of the head: its stylesheets, and scripts with `defer`.
    head: str = ""
    # Above the run's heading.
    bar: str = ""
    # Below the heading, in place of the report's own list of what waits and what to type.
    answers: str = ""


def write_report(run_id: str, output: StrPath, journal: StrPath, engine: Temporal | None) -> None:
    path, record = Path(output), load_record(run_id, journal, engine)
    check_output_path(output, journal)
    page = page_of(content_of(record, _flags(journal, engine)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise UsageError(f"Cannot write {os.fspath(output)}: {error.strerror}.") from None


def _flags(journal: StrPath, engine: Temporal | None) -> list[str]:
    """Where a command finds the run. A report is shared, so it names no working folder, key or store."""
    if engine is not None:
        named = {"--temporal-address": engine.address, "--temporal-namespace": engine.namespace}
        return [ON_TEMPORAL, *(f"{flag}={value}" for flag, value in named.items() if value)]
    path = Path(journal)
    return journal_flags(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def page_of(content: dict[str, Json], additions: Additions | None = None) -> str:
    return Template(_asset("page.html")).substitute(
        attrs.asdict(additions or Additions()),
        kind="file" if additions is None else "served",
        policy=security_policy(is_served=additions is not None),
        style=_style(),
        script=_script(),
        data=json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )


def security_policy(*, is_served: bool) -> str:
    """A served page may also load from its own origin, and send to it."""
    default, also = ("'self'", " 'self'") if is_served else ("'none'", "")
    return (
        f"default-src {default}; script-src {_hash(_script())}{also}; style-src {_hash(_style())}{also}; "
        f"base-uri 'none'; form-action {default}; require-trusted-types-for 'script'"
    )


def shared_style() -> str:
    """The colours, fonts and controls, for other pages that are to look like the report. A report has them already."""
    return _asset("shared.css")


def _style() -> str:
    return shared_style() + _asset("page.css")


def _script() -> str:
    """The block keeps its names from those of a server's scripts."""
    return "\n".join(['"use strict";', "{", *map(_asset, _SCRIPTS), "}"])


@cache
def _asset(name: str) -> str:
    return (resources.files("pacc.views.report") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
