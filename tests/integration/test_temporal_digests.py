"""A worker whose machine makes other calls than the log records does not take the run on."""

import sys

import pacc
from integration.temporal_cluster.cluster import kill, wait_for
from integration.temporal_cluster.fixtures import TOOLS, engine_of, module_cluster, noted, with_client
from pacc_runtime.drivers.temporal.messages import READ_LOG

cluster = module_cluster()

PLAN = """
input tickets: [integer]
step first = refund(ticket: tickets[0])
step told = publish(name: "half")
step second = refund(ticket: tickets[1])
"""
# The other inputs stand for a value that comes out differently on this worker.
SHIFTED = """
from pacc.cli import main
from pacc.engine.header import Header
read = Header.from_dict
Header.from_dict = lambda run_id, data: read(run_id, data | {"inputs": {"tickets": [0, 1, 2]}})
main()
"""


def test_the_run_waits_for_a_worker_that_makes_the_recorded_calls(cluster, tmp_path):
    (worker,) = cluster.start_workers(1, "shift", "--tools", TOOLS)
    engine = engine_of(cluster, "shift")
    pacc.run(PLAN, tools=[TOOLS], inputs={"tickets": [1, 2]}, workdir=tmp_path, engine=engine, run_id="r")
    kill(worker)
    command = [sys.executable, "-c", SHIFTED, "worker", *cluster.flags("shift"), "--tools", TOOLS]
    (shifted,) = cluster.start_serving(1, command)

    pacc.approve("r", "told:approval", engine=engine)

    def read_log():
        return with_client(cluster, lambda client: client.get_workflow_handle("pacc-r").query(READ_LOG, 0))

    assert "record of `first` is of another call" in wait_for(lambda: read_log()["trouble"], "the refusal")
    assert [entry[1][0] for entry in read_log()["entries"]] == ["@", "@"]
    assert [call.what for call in noted(tmp_path)] == ["refund:1"]
    kill(shifted)
    cluster.start_workers(1, "shift", "--tools", TOOLS)
    assert pacc.resume("r", engine=engine).status == "completed"
    assert [call.what for call in noted(tmp_path)] == ["refund:1", "publish:half", "refund:2"]
