"""A worker's notes reach the next worker and every client."""

import sys
from pathlib import Path

import pacc
from integration.temporal_cluster.cluster import kill
from integration.temporal_cluster.fixtures import TOOLS, engine_of, essence, module_cluster, noted
from support.sandbox import cutting_off

cluster = module_cluster()

PLAN = """step first = double(n: 1)
step parsed = for text in ["1", "2", String(first + 1)] { step ticket = try Number(text) }
step paid = for ticket in parsed.filter(p => p.ok).map(p => p.value) { step one = refund(ticket: ticket) }
step told = publish(name: paid.join("+"))"""

# A worker on which the expressions that are given one text run out of time.
WORKER = """
import sys
from pacc.cli import main
tests, slow = sys.argv.pop(1), sys.argv.pop(1)
sys.path.append(tests)
from support.sandbox import cutting_off
with cutting_off(lambda values: values == [slow]):
    main()
"""


def test_an_expression_ends_everywhere_as_on_the_first_worker(cluster, tmp_path):
    first, later, paid = "1", "2", "2+3"

    def start_worker(slow):
        program = [sys.executable, "-c", WORKER, Path(__file__).parents[1], slow]
        command = [*program, "worker", *cluster.flags("notes"), "--tools", TOOLS]
        return cluster.start_serving(1, command)[0]

    engine, worker = engine_of(cluster, "notes"), start_worker(first)
    with cutting_off(lambda values: values == [later]):
        (waiting,) = pacc.run(PLAN, tools=[TOOLS], workdir=tmp_path, engine=engine, run_id="r").waiting
        assert waiting.args == {"name": paid}
        kill(worker)
        start_worker(later)
        pacc.approve("r", waiting.call, engine=engine)
        result = pacc.resume("r", engine=engine)
        pacc.export("r", tmp_path / "r.json", engine=engine)
        assert essence(pacc.replay(tmp_path / "r.json")) == essence(result)

    assert result.output == paid
    assert sorted(call.what for call in noted(tmp_path)) == [f"publish:{paid}", "refund:2", "refund:3"]
