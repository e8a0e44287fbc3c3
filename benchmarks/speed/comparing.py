"""The rows that set pacc beside its peers."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from speed.processes import BENCHMARKS, PEERS_PYTHON, SAMPLES, MeasurementError, ask, execute
from speed.report import Section, Verdict
from speed.workloads import critical_path

_NAMES = {
    "langgraph": "LangGraph",
    "pydantic_graph": "pydantic-graph",
    "dbos": "DBOS",
    "monty": "Monty",
    "sqlite": "Bare SQLite",
}
_IN_MEMORY = ("pacc", "langgraph", "dask", "pydantic_graph")
_DURABLE = ("pacc", "langgraph", "dbos")
_STEPS, _CHAINS, _BUILT_STEPS = 1000, 8, 100
_RECORDS = 50_000
_PROCESS_SAMPLES = 9
_QUICK_SIZE = 3
_HEADING = ("Workload", "Engine", "Formulation", "CPU ms", "CPU range", "Wall ms")

Sample = dict[str, float]


@dataclass(frozen=True)
class Measured:
    workload: str
    engine: str
    way: str
    samples: list[Sample]

    def __getitem__(self, clock: str) -> float:
        return median(sample[clock] for sample in self.samples)

    def sample(self, size: int) -> None:
        self.samples.append(ask(self.engine, "probe", self.engine, self.workload, size, self.way)[self.way])

    def row(self) -> tuple[str, ...]:
        cpus = [sample["cpu"] * 1000 for sample in self.samples]
        figures = f"{median(cpus):,.1f}", f"{min(cpus):,.0f}–{max(cpus):,.0f}", f"{self['wall'] * 1000:,.1f}"
        return self.workload, _NAMES.get(self.engine, self.engine), self.way, *figures


def _compare(
    workload: str, engines: Iterable[str], size: int, quick: bool, clock: str = "cpu"
) -> dict[str, Measured]:
    """Each engine in its best way. They take turns, so that a busy moment is not charged to one of them."""
    size = _QUICK_SIZE if quick else size
    results = {}
    for engine in engines:
        # All in one process, which only has to tell the ways apart. A lone way's figure counts as a sample.
        tried = ask(engine, "probe", engine, workload, size)
        way = min(tried, key=lambda name: tried[name][clock])
        results[engine] = Measured(workload, engine, way, [tried[way]] if quick or len(tried) == 1 else [])
    for _ in range(0 if quick else SAMPLES):
        for measured in results.values():
            if len(measured.samples) < SAMPLES:
                measured.sample(size)
    return results


def in_memory(quick: bool) -> Section:
    section = Section(f"{_STEPS:,} steps in memory", [_HEADING])
    for workload in ("chain", "fan-out"):
        results = _compare(workload, _IN_MEMORY, _STEPS, quick)
        section.rows.extend(measured.row() for measured in results.values())
        for peer, least in (("langgraph", 15), ("dask", 1), ("pydantic_graph", 1)):
            section.verdicts.append(
                _lighter(f"CPU in memory, {workload}", results["pacc"], results[peer], least)
            )
    return section


def durable(quick: bool) -> Section:
    section = Section(f"{_STEPS:,} durable writes", [_HEADING])
    for workload, engines in (("chain", (*_DURABLE, "sqlite")), ("fan-out", ("pacc", "langgraph"))):
        results = _compare(f"durable-{workload}", engines, _STEPS, quick)
        section.rows.extend(measured.row() for measured in results.values())
        best = min((results[peer] for peer in _DURABLE[1:] if peer in results), key=lambda each: each["cpu"])
        section.verdicts.append(_lighter(f"CPU with the journal, {workload}", results["pacc"], best, 5))
    return section


def _lighter(measure: str, ours: Measured, peer: Measured, least: int) -> Verdict:
    name, ratio = _NAMES.get(peer.engine, peer.engine), peer["cpu"] / ours["cpu"]
    target = f"{least}x less than {name}" if least > 1 else f"Less than {name}"
    figure = f"{ratio:.1f}x less" if ratio >= 1 else f"{1 / ratio:.1f}x more"
    return Verdict(measure, target, figure, ratio >= least)


def records(quick: bool) -> Section:
    return _beside_monty(f"Filter and group {_RECORDS:,} records", "records", _RECORDS, 0.5, quick)


def repeat(quick: bool) -> Section:
    return _beside_monty(f"A loop of {_STEPS:,} calls", "repeat", _STEPS, 1.0, quick)


def _beside_monty(title: str, workload: str, size: int, most: float, quick: bool) -> Section:
    ours, peer = _compare(workload, ("pacc", "monty"), size, quick).values()
    return Section(title, [_HEADING, ours.row(), peer.row()], [_share_of_monty(title, ours, peer, most)])


def _share_of_monty(measure: str, ours: Measured, peer: Measured, most: float) -> Verdict:
    share = ours["cpu"] / peer["cpu"]
    return Verdict(measure, f"At most {most} of Monty's CPU", f"{share:.2f} of it", share <= most)


def skew(quick: bool) -> Section:
    section = Section("A skewed graph", [(*_HEADING, "Over the critical path")])
    path = critical_path(_QUICK_SIZE if quick else _CHAINS)
    for workload, engines, where, most in (
        ("skew", _IN_MEMORY, "in memory", 1.03),
        ("durable-skew", _DURABLE, "journaled", 1.08),
    ):
        results = _compare(workload, engines, _CHAINS, quick, "wall")
        section.rows.extend((*each.row(), f"{each['wall'] / path:.3f}") for each in results.values())
        ratio = results["pacc"]["wall"] / path
        measure = f"Makespan over critical path, {where}"
        section.verdicts.append(Verdict(measure, f"At most {most}", f"{ratio:.3f}", ratio <= most))
    return section


def sync_tools(quick: bool) -> Section:
    results = _compare("sync-chain", ("pacc", "langgraph"), _STEPS, quick)
    return Section(
        f"{_STEPS:,} steps with a sync tool", [_HEADING, *(each.row() for each in results.values())]
    )


def build(quick: bool) -> Section:
    ways = (("langgraph", "nodes"), ("pacc", "JSON"), ("pacc", ".plan"))
    peer, *ours = results = [Measured("build", engine, way, []) for engine, way in ways]
    for _ in range(1 if quick else SAMPLES):
        for each in results:
            each.sample(_BUILT_STEPS)
    verdicts = [_lighter(f"Compiling {_BUILT_STEPS} steps, {each.way}", each, peer, 1) for each in ours]
    return Section(f"Compiling {_BUILT_STEPS} steps", [_HEADING, *(each.row() for each in results)], verdicts)


def start_up(quick: bool) -> Section:
    folder = BENCHMARKS / "speed" / "first_result"
    pacc_run = (Path(sys.executable).with_name("pacc"), "run", "--tools", folder / "tools.py")
    commands = {
        ("pacc", "a script"): (sys.executable, folder / "on_pacc.py"),
        ("monty", "a script, type-checked"): (PEERS_PYTHON, folder / "on_monty.py"),
        ("pacc", "`pacc run`, journaled"): (*pacc_run, folder / "three.plan"),
        ("langgraph", "a script"): (PEERS_PYTHON, folder / "on_langgraph.py"),
    }
    results = [Measured("three steps", engine, way, []) for engine, way in commands]
    # The first round fills the caches of bytecode and of files.
    for round_number in range(1 + (1 if quick else _PROCESS_SAMPLES)):
        for each in results:
            output, seconds = execute(commands[each.engine, each.way])
            if output.strip() != "3":
                raise MeasurementError(f"Three steps on {each.engine} gave {output!r}.")
            each.samples.extend([seconds] if round_number else [])
    script, monty, command, langgraph = results
    share = command["wall"] / langgraph["first"]
    verdicts = [
        _share_of_monty("A new process to a first checked result", script, monty, 1.5),
        Verdict(
            "All of `pacc run`",
            "A third of LangGraph's time to a first result",
            f"{share:.2f} of it",
            share <= 1 / 3,
        ),
    ]
    rows = [(*each.row(), f"{each['first'] * 1000:,.1f}") for each in results]
    return Section("A new process", [(*_HEADING, "First result ms"), *rows], verdicts)
