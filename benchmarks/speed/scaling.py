"""The rows that measure pacc alone, at size."""

from itertools import pairwise
from statistics import median
from typing import Any

from speed.processes import SAMPLES, ask
from speed.report import Section, Verdict

_SIZES = (1_000, 10_000, 100_000)
_QUICK_SIZES = (10, 100)
# Reading a longer `.plan` would take over a minute of the benchmark.
_LONGEST_TEXT = 10_000
_WRITES = 200
_MB = 1e6

Figures = dict[str, float]


def _samples(measure: str, size: int, quick: bool) -> list[Any]:
    return [ask("pacc", "scale", measure, size) for _ in range(1 if quick else SAMPLES)]


def _medians(samples: list[Figures]) -> Figures:
    return {name: median(sample[name] for sample in samples) for name in samples[0]}


def journal(quick: bool) -> Section:
    writes = 10 if quick else _WRITES
    samples = _samples("writing", writes, quick)
    heading = ("Writes", "CPU ms", "Wall ms", "Bytes for each write")
    section = Section(f"The journal of {writes:,} writes", [heading])
    for kind in samples[0]:
        figures = _medians([sample[kind] for sample in samples])
        times = (f"{figures[clock] * 1000:,.1f}" for clock in ("cpu", "wall"))
        section.rows.append((kind, *times, f"{figures['bytes']:,.0f}"))
    return section


def growth(quick: bool) -> Section:
    sizes = _QUICK_SIZES if quick else _SIZES
    # The sizes take turns, so that a slow minute is not charged to one of them.
    rounds = [[_stages(size) for size in sizes] for _ in range(1 if quick else SAMPLES)]
    columns = [_medians(list(samples)) for samples in zip(*rounds, strict=True)]
    section = Section("Ten times the steps", [("Stage", *(f"{size:,} steps" for size in sizes), "Growth")])
    for stage in columns[0]:
        figures = [column[stage] for column in columns if stage in column]
        ratios = [larger / smaller for smaller, larger in pairwise(figures)]
        shown = ", ".join(f"{ratio:.1f}x" for ratio in ratios)
        cells = [f"{each / _MB:.2f} MB" if stage == "journal size" else f"{each:.3f} s" for each in figures]
        section.rows.append((stage, *cells, *["not measured"] * (len(sizes) - len(cells)), shown))
        section.verdicts.append(
            Verdict(f"Ten times the steps: {stage}", "At most 12x", shown, max(ratios) <= 12)
        )
    return section


def _stages(size: int) -> Figures:
    reading: Figures = ask("pacc", "scale", "reading", size) if size <= _LONGEST_TEXT else {}
    running: Figures = ask("pacc", "scale", "running", size)
    return reading | running


def size(quick: bool) -> Section:
    items, length, runs = (100, 10_000, 10) if quick else (100_000, 10_000_000, 1_000)
    loop = _medians(_samples("long_loop", items, quick))
    value = _medians(_samples("large_value", length, quick))
    many = _medians(_samples("many_runs", runs, quick))
    is_stored_once = value["copies"] == 1 and value["journal"] < 2 * length
    verdicts = [
        Verdict(
            f"A `for` over {items:,} items, journaled",
            "Under 300 MB",
            f"{loop['peak'] / _MB:.0f} MB at the peak",
            loop["peak"] < 300 * _MB,
        ),
        Verdict(
            f"A {length / _MB:g} MB value passed to 100 steps",
            "Stored once",
            f"A journal of {value['journal'] / _MB:.1f} MB",
            is_stored_once,
        ),
        # A wrong result would have ended the benchmark.
        Verdict(f"{runs:,} ten-step runs at once", "All correct", f"{runs / many['wall']:,.0f} runs/s", True),
    ]
    rows = [
        (verdict.measure, verdict.figure, f"{seconds['cpu']:.2f}", f"{seconds['wall']:.2f}")
        for verdict, seconds in zip(verdicts, (loop, value, many), strict=True)
    ]
    return Section("Size", [("Workload", "Figure", "CPU s", "Wall s"), *rows], verdicts)
