"""The rows that measure pacc alone, at size."""

from itertools import pairwise
from statistics import median

from speed.processes import ask
from speed.report import Section, Verdict

# Of steps, with the processes that each is measured in.
_SIZES = {1_000: 5, 10_000: 3, 100_000: 1}
_QUICK_SIZES = {10: 1, 100: 1}
_MB = 1e6


def growth(quick: bool) -> Section:
    sizes = _QUICK_SIZES if quick else _SIZES
    columns = [_medians(size, repeats) for size, repeats in sizes.items()]
    section = Section("Ten times the steps", [("Stage", *(f"{size:,} steps" for size in sizes), "Growth")])
    for stage in columns[0]:
        figures = [column[stage] for column in columns]
        ratios = [larger / smaller for smaller, larger in pairwise(figures)]
        shown = ", ".join(f"{ratio:.1f}x" for ratio in ratios)
        cells = (f"{each / _MB:.2f} MB" if stage == "journal size" else f"{each:.3f} s" for each in figures)
        section.rows.append((stage, *cells, shown))
        section.verdicts.append(
            Verdict(f"Ten times the steps: {stage}", "At most 12x", shown, max(ratios) <= 12)
        )
    return section


def _medians(size: int, repeats: int) -> dict[str, float]:
    samples = [
        ask("pacc", "scale", "reading", size) | ask("pacc", "scale", "running", size) for _ in range(repeats)
    ]
    return {stage: median(sample[stage] for sample in samples) for stage in samples[0]}


def size(quick: bool) -> Section:
    items, length, runs = (100, 10_000, 10) if quick else (100_000, 10_000_000, 1_000)
    loop = ask("pacc", "scale", "long_loop", items)
    value = ask("pacc", "scale", "large_value", length)
    many = ask("pacc", "scale", "many_runs", runs)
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
