"""The report, in Markdown."""

import os
import platform
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from speed.processes import BENCHMARKS

_PEERS = ("pydantic-monty", "langgraph", "langgraph-checkpoint-sqlite", "dask", "pydantic-graph", "dbos")


@dataclass(frozen=True)
class Verdict:
    measure: str
    target: str
    figure: str
    is_met: bool


@dataclass(frozen=True)
class Section:
    title: str
    # The first row is the heading.
    rows: list[Sequence[str]]
    verdicts: list[Verdict] = field(default_factory=list)


def render(sections: list[Section], loads: tuple[float, float], *, quick: bool) -> str:
    parts = [_setting(loads)]
    verdicts = [verdict for section in sections for verdict in section.verdicts]
    if quick:
        parts.append("A quick run only checks results. Its sizes are too small to judge the targets by.")
    elif verdicts:
        rows = [(v.measure, v.target, v.figure, "met" if v.is_met else "**missed**") for v in verdicts]
        parts += ["## Targets", _table([("Measure", "Target", "Figure", "Verdict"), *rows])]
    for section in sections:
        parts += [f"## {section.title}", _table(section.rows)]
    return "\n\n".join(parts)


def _setting(loads: tuple[float, float]) -> str:
    pins = (line.partition("==") for line in (BENCHMARKS / "speed" / "peers.txt").read_text().splitlines())
    peers = {name: number for name, _, number in pins}
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"- Versions: pacc {version('pacc-lang')}, {', '.join(f'{name} {peers[name]}' for name in _PEERS)}, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}\n"
        f"- Hardware: {_processor()}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}\n"
        f"- Load average: {loads[0]:.1f} before, {loads[1]:.1f} after"
    )


def _processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _table(rows: Iterable[Sequence[str]]) -> str:
    heading, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *body))
