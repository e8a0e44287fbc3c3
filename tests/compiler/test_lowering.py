from pathlib import Path

import pytest

from pacc.toolsources.catalogue import parts_of
from pacc_runtime.errors import JournalError
from pacc_runtime.ir import codec
from support.properties import compiled

# Each case is a plan, a line of `===`, and its listing.
CASES = Path(__file__).with_name("listings.txt").read_text(encoding="utf-8").split("---\n")
FORMS = {
    "p": "add(a: 1)",
    "r": "halve(n: 2)",
    "w": 'store(key: "k")',
    "g": 'generate "Write."',
    "t": 'task "Look." using lookup',
    "q": "require true",
    "e": 'wait "go"',
    "s": 'sleep "1h"',
    "u": 'add(a: 1) undo store(key: "k")',
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.splitlines()[0])
def test_listing(case):
    plan, expected = case.split("===\n")
    assert compiled(plan).listing() == expected.rstrip("\n")


def main_of(steps):
    """`r1` is a read, `w2` a write and so on. `w2:` has an empty `depends_on`, and `w2:r1` depends on `r1`."""
    lines = []
    for step in steps.split():
        name, colon, after = step.partition(":")
        lines.append(f"step {name} {colon and 'after ' + (after or 'none')} = {FORMS[name[0]]}")
    return parts_of(compiled("\n".join(lines)))[0].ir.main


def waits(steps):
    """Every step that each one waits for, directly or not."""
    after = {node.id: node.after for node in main_of(steps).nodes}

    def before(name):
        return set(after[name]).union(*map(before, after[name]))

    found = {name: " ".join(sorted(each for each in before(name) if "." not in each)) for name in after}
    return {name: awaited for name, awaited in found.items() if awaited and "." not in name}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("p1 r1 r2 g1 p2", {}),
        ("w1 p1 g1", {}),
        ("p1 r1 w1", {"w1": "p1 r1"}),
        ("w1 r1 r2 w2", {"r1": "w1", "r2": "w1", "w2": "r1 r2 w1"}),
        ("w1 w2: r1: r2", {"r2": "w1 w2"}),
        ("w1: w2: w3: r1 r2", {"r1": "w1 w2 w3", "r2": "w1 w2 w3"}),
        ("r1 w1 w2:r1 w3", {"w1": "r1", "w2": "r1", "w3": "r1 w1 w2"}),
        ("p1 t1 r1", {"t1": "p1"}),
        ("w1 t1 r1 w2", {"t1": "w1", "r1": "w1", "w2": "r1 t1 w1"}),
        ("p1 t1:", {}),
        ("p1 e1 r1 p2", {"e1": "p1", "r1": "e1 p1"}),
        ("r1 s1 r2", {"s1": "r1", "r2": "r1 s1"}),
        ("r1 u1 r2", {"u1": "r1", "r2": "r1 u1"}),
        ("w1 q1 p1 w2:", {"p1": "q1", "w2": "q1"}),
        ("q1 q2: p1:", {"q2": "q1", "p1": "q1 q2"}),
        # A step that is pulled ahead counts as earlier.
        ("p1:w2 w1 w2", {"p1": "w2", "w1": "p1 w2"}),
        ("r1 p1:w1 r2 w1", {"p1": "r1 w1", "r2": "r1 w1", "w1": "r1"}),
    ],
)
def test_the_rules_of_order(steps, expected):
    assert waits(steps) == expected


@pytest.mark.parametrize("pattern", ["w{}", "w{}:", "r{}", "q{}", "t{}", "w{0}: r{0}"])
def test_edges_grow_linearly(pattern):
    steps = " ".join(template.format(n) for template in (pattern, "r{}x", "w{}x:", "r{}y") for n in range(40))
    nodes = main_of(steps).nodes
    assert sum(len(node.after) for node in nodes) <= 3 * len(nodes)


def test_awkward_ids_give_distinct_nodes():
    ids = ["a", "a.0", "a/b", "a%2E0", "a.try", "a@0", ".output", "-a", "a:item"]
    steps = [{"id": name, "try": True, "operations": [{"tool": "add", "args": {"a": 1}}] * 2} for name in ids]
    nodes = [node["id"] for node in compiled({"steps": steps, "output": 1}).to_dict()["nodes"]]
    assert len(nodes) == len(set(nodes))


def test_a_newer_ir_is_refused():
    with pytest.raises(JournalError, match="Upgrade"):
        codec.decode(compiled("step a = 1").to_dict() | {"version": codec.VERSION + 1})
