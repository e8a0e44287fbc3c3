"""`pacc graph`, and the layout of the same graph for a report."""

import itertools
import random
import re

import pytest

from pacc.analysis.outline import without_redundancy
from pacc.views.graph import Box, step_graph
from pacc.views.report.layout import laid_out
from support.views import awkward_plan, work_of

PLAN = """
step a = read()
step b = for x in [1, 2] { step c = read(value: a)  step d = write(value: c) }
step e = write(value: [a, b])
"""


@pytest.fixture
def graph(cli):
    def drawn(plan, *options):
        name = cli.write("p.plan" if isinstance(plan, str) else "p.json", plan)
        return cli("graph", name, "--tools", "support.views", *options).out

    return drawn


def test_mermaid_has_blocks_and_no_redundant_arrow(graph):
    assert graph(PLAN).splitlines()[:-1] == [
        "flowchart TB",
        '  n0("a<br>read()")',
        '  subgraph n1 ["b · for each of #91;1, 2#93;, at most 2"]',
        "    direction TB",
        '    n2("c<br>read()")',
        '    n3["d<br>write()"]:::write',
        "    n2 --> n3",
        "  end",
        '  n4["e<br>write()"]:::write',
        "  n0 --> n1",
        "  n1 --> n4",
    ]


def test_in_dot_an_arrow_stops_at_a_blocks_edge(graph):
    arrows = [line.strip() for line in graph(PLAN, "--format", "dot").splitlines() if "->" in line]
    assert arrows == [
        "n2 -> n3",
        "n0 -> n2 [lhead=cluster_n1, minlen=2]",
        "n3 -> n4 [ltail=cluster_n1, minlen=2]",
    ]


def test_the_ir_shows_what_sugar_became(graph):
    kinds = set(re.findall(r'"([A-Z]+) ', graph('step a = write() generate "Hi."', "--ir")))
    assert kinds == {"FORK", "INLINE", "LOOP", "GENERATE", "SWITCH", "TERMINATE", "CALL"}


def test_a_label_holds_nothing_that_mermaid_would_read(graph):
    text = graph(awkward_plan())
    assert "onerror" in text
    for label in re.findall(r'"(.*)"', text):
        assert not re.search(r'[<>"`#&\\$*\x1b]', re.sub(r"#\d+;|<br>", "", label))


@pytest.mark.parametrize(("reads", "joins"), [(1, 0), (2, 1)])
def test_a_meeting_point_is_drawn_only_between_several_and_several(reads, joins):
    steps = [f"step w{n} after none = write()" for n in range(2)] + [
        f"step r{n} = read()" for n in range(reads)
    ]
    boxes = step_graph(work_of("\n".join(steps)).ir)
    assert sum(box.look == "join" for box in boxes) == joins
    assert sum(len(box.after) for box in boxes) == 2 + joins * reads


def random_waits(seed, size):
    rng = random.Random(seed)
    return {f"s{n}": [f"s{m}" for m in rng.sample(range(n), min(n, rng.randrange(4)))] for n in range(size)}


def reach(waits):
    ahead = {}
    for member, awaited in waits.items():
        ahead[member] = {*awaited, *(far for near in awaited for far in ahead[near])}
    return ahead


@pytest.mark.parametrize("seed", range(5))
def test_reduction_keeps_the_order_and_nothing_more(seed):
    waits = random_waits(seed, 30)
    reduced, ahead = without_redundancy(waits), reach(waits)
    assert reach(reduced) == ahead
    assert not any(
        one in ahead[other] for awaited in reduced.values() for one in awaited for other in awaited
    )


@pytest.mark.parametrize("seed", range(5))
def test_boxes_do_not_overlap_and_arrows_point_down(seed):
    waits = random_waits(seed, 60)
    drawing = laid_out([Box(id=name, title=name * 3, after=after) for name, after in waits.items()])
    rects = {box["id"]: box["rect"] for box in drawing["boxes"]}
    for (x, y, w, h), (x2, y2, w2, h2) in itertools.combinations(rects.values(), 2):
        assert x + w <= x2 or x2 + w2 <= x or y + h <= y2 or y2 + h2 <= y
    assert all(x >= 0 and x + w <= drawing["width"] + 1 for x, _, w, _ in rects.values())
    assert all(
        rects[tail][1] < rects[head][1] for tail, head in (arrow["ends"] for arrow in drawing["arrows"])
    )
