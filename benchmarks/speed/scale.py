"""The measurements of pacc alone, each in a process of its own: `python -m speed.scale NAME SIZE`."""

import asyncio
import json
import resource
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pacc
from pacc.compiler import compile_read
from pacc.program import Program, catalogue_of
from pacc.syntax.sources import read_plan
from speed.clocks import timed
from speed.engines.on_pacc import JOURNAL, add_one, chain, chain_json, tools
from speed.probe import check

Figures = dict[str, float]

_READERS = 100
_STEPS_PER_RUN = 10
_MARK = "<the value>"


@pacc.tool(effect="write", approval=True)
async def publish(x: int) -> int:
    return x


@pacc.tool(effect="read")
async def download(size: int) -> str:
    return _MARK.ljust(size, "x")


@pacc.tool(effect="write")
async def upload(text: str) -> int:
    return len(text)


@pacc.tool(effect="read")
async def add_later(x: int) -> int:
    await asyncio.sleep(0)
    return x + 1


def reading(size: int) -> Figures:
    read_plan(chain(2))
    # The search for a plan in a long text is imported on first use.
    read_plan(f"Here it is: {chain_json(2)}")
    text = chain(size)
    (plan, _), seconds = timed(lambda: read_plan(text))
    check(len(plan.steps) == size, f"reading found {len(plan.steps)} steps")
    return {"read .plan": seconds["cpu"]}


def running(size: int) -> Figures:
    read_plan(f"Here it is: {chain_json(2)}")
    _stages(2, "warm-up.db")
    return _stages(size, JOURNAL)


def _stages(size: int, journal: str) -> Figures:
    """A chain whose last step waits for approval, so that a resume has all the others to restore."""
    catalogue = catalogue_of([*tools("read"), publish])
    wire = json.loads(chain_json(size))
    wire["steps"][-1]["operations"][0]["tool"] = "publish"
    text = json.dumps(wire)
    del wire
    (plan, report), read = timed(lambda: read_plan(text))
    compiled, compiling = timed(lambda: compile_read(plan, report, catalogue.specs))
    program = Program(compiled, catalogue)
    output, in_memory = timed(lambda: pacc.run(program, approver=lambda call: True).output)
    check(output == size - 1, f"the chain gave {output}")
    waiting, journaled = timed(lambda: pacc.run(program, journal=journal, run_id="chain").waiting)
    check(len(waiting) == 1, "the chain did not wait for approval")
    pacc.approve("chain", waiting[0].call, journal=journal)
    output, resuming = timed(lambda: pacc.resume("chain", tools=catalogue, journal=journal).output)
    check(output == size - 1, f"the resumed chain gave {output}")
    return {
        "read JSON": read["cpu"],
        "check and lower": compiling["cpu"],
        "run in memory": in_memory["cpu"],
        "run with the journal": journaled["cpu"],
        "resume": resuming["cpu"],
        "journal size": len(_stored(journal)),
    }


def writing(size: int) -> dict[str, Figures]:
    """A chain of writes, with each feature that makes the journal keep more."""

    async def untyped(x: int) -> Any:
        return x + 1

    write = partial(pacc.tool, name="add_one", effect="write")
    undone = "".join(f"{line} undo add_one(x: -1)\n" for line in chain(size).splitlines())
    kinds = {
        "Plain": (chain(size), write()(add_one)),
        "With `undo`": (undone, write()(add_one)),
        "With `once`": (chain(size), write(key=["x"], once=True)(add_one)),
        "With no result type": (chain(size), write()(untyped)),
    }
    figures = {}
    for number, (kind, (plan, tool)) in enumerate(kinds.items()):
        pacc.run(chain(2), tools=[tool], journal=f"warm-up-{number}.db")
        program, journal = pacc.compile(plan, tools=[tool]), f"{number}.db"
        result, seconds = timed(partial(pacc.run, program, journal=journal))
        check(result.output == size, f"the chain gave {result.output}")
        # The small journal has the empty tables, which no write is charged for.
        added = len(_stored(journal)) - len(_stored(f"warm-up-{number}.db"))
        figures[kind] = seconds | {"bytes": added / (size - 2)}
    return figures


def long_loop(size: int) -> Figures:
    plan = f"input items: [integer]\nfor x in items max {size} {{ step = add_one(x: x) }}"
    inputs = {"items": list(range(size))}
    result, seconds = timed(lambda: pacc.run(plan, tools=tools(), inputs=inputs, journal=JOURNAL))
    check(result.output == list(range(1, size + 1)), "the loop gave other values")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds | {"peak": peak}


def large_value(size: int) -> Figures:
    uploads = ", ".join(["upload(text: big)"] * _READERS)
    plan = f"step big = download(size: {size})\nstep sizes = parallel [{uploads}]"
    result, seconds = timed(lambda: pacc.run(plan, tools=[download, upload], journal=JOURNAL))
    check(result.output == [size] * _READERS, "a step got another value")
    stored = _stored(JOURNAL)
    return seconds | {"journal": len(stored), "copies": stored.count(_MARK.encode())}


def many_runs(size: int) -> Figures:
    """Every call gives way to the other runs, so all of them are under way at once."""
    steps = "".join(f"step s{i + 1} = add_later(x: s{i})\n" for i in range(_STEPS_PER_RUN))
    program = pacc.compile(f"input s0: integer\n{steps}", tools=[add_later])

    async def run_all(count: int) -> list[object]:
        results = await asyncio.gather(*(pacc.run_async(program, inputs={"s0": i}) for i in range(count)))
        return [result.output for result in results]

    asyncio.run(run_all(2))
    outputs, seconds = timed(lambda: asyncio.run(run_all(size)))
    check(outputs == [i + _STEPS_PER_RUN for i in range(size)], "a run gave another's value")
    return seconds


def _stored(journal: str) -> bytes:
    return b"".join(path.read_bytes() for path in Path().glob(f"{journal}*") if path.is_file())


if __name__ == "__main__":
    measures = {
        each.__name__: each for each in (reading, running, writing, long_loop, large_value, many_runs)
    }
    print(json.dumps(measures[sys.argv[1]](int(sys.argv[2]))))
