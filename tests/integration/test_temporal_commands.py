"""People and runs on Temporal: decisions, time limits, cancelling, and what they are told when a part is missing."""

import re
import shlex
import signal
import socket
import time

import pytest

import pacc
from integration.temporal_cluster.cluster import PACC, wait_for
from integration.temporal_cluster.fixtures import TOOLS, engine_of, histories, module_cluster, noted
from support.model_server import ModelServer, says

cluster = module_cluster()

POST = """
from pacc import tool

@tool(effect="read", untrusted=True)
def inbox() -> list[str]:
    return ["a", "b"]

@tool(effect="write", guarded=["to"])
def mail(to: str) -> str:
    return to
"""


@pytest.fixture(scope="module")
def engine(cluster):
    cluster.start_workers(2, "main", "--tools", TOOLS)
    return engine_of(cluster, "main")


@pytest.fixture
def flags(cluster, engine):
    return cluster.flags("main")


def test_approving_and_denying(cli, flags):
    plan = cli.write("p.plan", 'step both = parallel [publish(name: "a"), publish(name: "b")]')

    started = cli("run", plan, "--tools", TOOLS, "--run-id", "decided", *flags)

    assert started.status == 3, started.err
    first, second = (each["call"] for each in cli.json("show", "decided", *flags)["waiting"])
    assert f"--engine temporal --temporal-address {flags[3]}" in started.err
    assert noted(cli.folder) == []
    assert "takes `approve` or `deny`" in cli("resolve", "decided", first, "--retry", *flags).err
    assert "No call `nope` waits" in cli("approve", "decided", "nope", *flags).err
    assert cli("report", "decided", "-o", "run.html", *flags).status == 0
    page = (cli.folder / "run.html").read_text(encoding="utf-8")
    suggested = shlex.split(re.search(r'"pacc (approve .*?)"', page)[1])
    assert suggested[:3] == ["approve", "decided", first] and "pacc resume" not in page
    assert cli(*suggested).status == 0
    assert "decided already" in cli("deny", "decided", first, *flags).err
    assert cli("deny", "decided", second, "--reason", "Too soon.", *flags).status == 0
    result = cli.json("resume", "decided", *flags)
    assert [(error["code"], "Too soon." in error["message"]) for error in result["errors"]] == [
        ("denied", True)
    ]
    assert [call.what for call in noted(cli.folder)] == ["publish:a"]
    assert cli.json("replay", "decided", *flags) == result
    assert cli("export", "decided", "-o", "run.json", *flags).status == 0
    assert cli.json("replay", "run.json") == result
    assert cli("report", "decided", "-o", "run.html", *flags).status == 0
    assert "Too soon." in (cli.folder / "run.html").read_text(encoding="utf-8")
    assert "already a run `decided`" in cli("run", plan, "--tools", TOOLS, "--run-id", "decided", *flags).err
    wait_for(
        lambda: (
            ("decided", "failed") in [(r["run_id"], r["status"]) for r in cli.json("runs", *flags)["runs"]]
        ),
        "its listing",
    )


def test_all_waiting_calls_are_decided_at_once(cli, flags):
    plan = cli.write(
        "p.plan", 'step all = for n in ["a", "b", "c"] concurrency 3 { step p = publish(name: n) }'
    )
    first = cli.json("run", plan, "--tools", TOOLS, "--run-id", "bulk", *flags)["waiting"][0]["call"]

    assert cli("deny", "bulk", first, *flags).status == 0
    assert len(cli.json("approve", "bulk", "--all", "--tool", "publish", *flags)["calls"]) == 2

    assert [error["code"] for error in cli.json("resume", "bulk", *flags)["errors"]] == ["denied"]
    assert sorted(call.what for call in noted(cli.folder)) == ["publish:b", "publish:c"]


def test_an_approver_answers_in_place(engine, tmp_path):
    plan = 'step a = publish(name: "a")\nstep b = try publish(name: "b")\nstep c = publish(name: "c")'
    answers = {"a": True, "b": False, "c": None}

    result = pacc.run(
        plan, tools=[TOOLS], workdir=tmp_path, engine=engine, approver=lambda w: answers[w.args["name"]]
    )

    assert result.status == "waiting"
    assert [call.what for call in noted(tmp_path)] == ["publish:a"]


def test_an_untrusted_flow_waits_for_a_person(cluster, tmp_path):
    tools = tmp_path / "post.py"
    tools.write_text(POST)
    cluster.start_workers(1, "post", "--tools", tools)
    engine = engine_of(cluster, "post")
    plan = """
        step m = inbox()
        step all = for x in m concurrency 2 { step one = try mail(to: x) }
        output all.map(x => x.ok)
    """

    started = pacc.run(plan, tools=[tools], engine=engine, on_untrusted="ask")

    assert [(w.reason, w.args["to"]) for w in started.waiting] == [("untrusted-flow", to) for to in "ab"]
    pacc.deny(started.run_id, started.waiting[0].call, engine=engine)
    pacc.approve(started.run_id, all=True, engine=engine)
    assert pacc.resume(started.run_id, engine=engine).output == [False, True]


def test_the_time_limit_fails_reads_and_leaves_a_write_unknown(engine, tmp_path):
    where = {"tools": [TOOLS], "workdir": tmp_path, "engine": engine, "timeout": 4}

    read = pacc.run("step = held_read()\non_failure refund(ticket: 1)", **where)
    write = pacc.run("step = held_write()", **where)
    (tmp_path / "go").touch()

    assert [error.code for error in read.errors] == ["budget"]
    assert len(noted(tmp_path, "refund:1")) == 1
    assert [waiting.reason for waiting in write.waiting] == ["unknown-outcome"]


def test_the_time_limit_stops_a_plan_that_only_computes(engine):
    plan = "step = repeat 1000000 { step a = repeat 1000000 { step n = 1 } until false } until false"

    result = pacc.run(plan, tools=[TOOLS], engine=engine, timeout=1, run_id="computing")

    assert (result.status, [error.code for error in result.errors]) == ("failed", ["budget"])
    assert pacc.replay("computing", engine=engine).errors == result.errors


def test_waiting_for_a_person_uses_no_time(engine, tmp_path):
    waiting = pacc.run('step = publish(name: "a")', tools=[TOOLS], workdir=tmp_path, engine=engine, timeout=6)
    time.sleep(7)

    pacc.approve(waiting.run_id, waiting.waiting[0].call, engine=engine)

    assert pacc.resume(waiting.run_id, engine=engine).output == "a"


def test_ctrl_c_detaches_and_cancel_ends_the_run(cli, cluster, flags):
    plan = cli.folder / cli.write("p.plan", "step a = held_write()\nstep b = refund(ticket: 1)")
    command = [
        *PACC,
        "run",
        plan,
        "--tools",
        TOOLS,
        "--workdir",
        cli.folder,
        "--run-id",
        "left",
        "--grace",
        60,
    ]
    process, log = cluster.spawn([*command, *flags])
    wait_for(lambda: noted(cli.folder), "the write")

    process.send_signal(signal.SIGINT)

    assert process.wait(60) == 130
    assert "Detached from the run left, which goes on." in log.read_text()
    assert cli.json("show", "left", *flags)["state"] == "running"
    assert cli("cancel", "left", *flags).status == 0
    (cli.folder / "go").touch()
    result = cli.json("resume", "left", *flags)
    assert (result["status"], result["steps"]["a"]["output"]) == ("cancelled", "written")
    assert [call.what for call in noted(cli.folder)] == ["held_write"]
    assert cli("cancel", "left", *flags).status == 0


def test_a_tool_is_routed_to_its_own_workers(cli, cluster, flags):
    (special,) = cluster.start_workers(1, "special", "--tools", TOOLS)
    run = ("run", cli.write("p.plan", "step = process_id()"), "--tools", TOOLS, *flags)

    assert cli.json(*run, "--temporal-route", "process_id=special")["output"] == special.pid
    assert cli.json(*run)["output"] != special.pid
    unserved = cli(*run, "--temporal-route", "process_id=nowhere")
    assert unserved.status == 2
    assert "No worker answers on the task queue `nowhere`" in unserved.err
    special.terminate()
    assert special.wait(60) == 0


def test_a_worker_that_lacks_a_tool_or_has_another_turns_the_run_away(engine, tmp_path):
    @pacc.tool(effect="pure")
    def triple(n: int) -> int: ...

    @pacc.tool(effect="read")
    def double(n: int) -> int: ...

    where = {"workdir": tmp_path, "engine": engine, "run_id": "turned-away"}
    with pytest.raises(pacc.UsageError, match=r"needs the tool `triple`.*Nothing has run"):
        pacc.run("step = triple(n: 1)", tools=[triple], **where)
    with pytest.raises(pacc.UsageError, match="`double`, `effect` was `read`, and is now `pure`"):
        pacc.run("step = double(n: 1)", tools=[double], **where)

    assert pacc.run("step = double(n: 1)", tools=[TOOLS], **where).output == 2


def test_a_run_waits_for_a_worker_that_fits(cli, cluster):
    def deploy(old, name, signature):
        old.terminate()
        old.wait(60)
        changed = cli.write(name, TOOLS.read_text().replace("publish(name: str", signature))
        return cluster.start_workers(1, "changing", "--tools", cli.folder / changed)[0]

    (worker,) = cluster.start_workers(1, "changing", "--tools", TOOLS)
    engine, flags = engine_of(cluster, "changing"), cluster.flags("changing")
    plan = 'step = publish(name: "a")  on_failure double(n: 1)'
    for run_id in ("held", "dropped"):
        pacc.run(plan, tools=[TOOLS], workdir=cli.folder, engine=engine, run_id=run_id, timeout=12, grace=0)
    worker = deploy(worker, "unfit.py", "publish(name: int")
    checked = cli.json("check", "--waiting", "--tools", "unfit.py", *flags)["runs"]
    assert {"held", "dropped"} <= {run["run_id"] for run in checked if run["differences"]}

    for run_id in ("held", "dropped"):
        assert cli("approve", run_id, *flags).status == 0
    (warning,) = wait_for(lambda: cli.json("show", "held", *flags)["warnings"], "the warning")
    assert "the parameter `name` was" in warning["message"]
    # Longer than the run's time limit.
    time.sleep(13)
    pacc.cancel("dropped", engine=engine)
    assert pacc.resume("dropped", engine=engine).status == "cancelled"
    assert (cli.json("show", "held", *flags)["state"], noted(cli.folder)) == ("running", [])

    deploy(worker, "wider.py", "publish(*, urgent: bool = False, name: str | int")
    assert pacc.resume("held", engine=engine).status == "completed"
    assert [call.what for call in noted(cli.folder)] == ["publish:a"]


def test_no_worker_no_run_and_no_namespace(cli, cluster, flags):
    plan = cli.write("p.plan", "step = double(n: 1)")

    unserved = cli("run", plan, "--tools", TOOLS, *cluster.flags("empty"))

    assert unserved.status == 2
    assert "No worker answers on the task queue `empty`" in unserved.err
    assert "There is no run `nope`" in cli("show", "nope", *flags).err
    assert "nowhere is not found" in cli("show", "nope", *flags, "--temporal-namespace", "nowhere").err


def test_no_server(cli):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        done = cli("show", "any", "--engine", "temporal", "--temporal-address", address)

    assert done.status == 2
    assert f"No Temporal server answers at {address}: the connection was refused." in done.err


def test_no_secret_enters_a_history(cluster, engine, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-key")
    with ModelServer() as server:
        server.script("writer", says("Hello."))
        url = server.url.replace("//", "//user:secret-password@")
        result = pacc.run(
            'step = generate "Greet."', tools=[TOOLS], model="writer", base_url=url, engine=engine
        )

    assert result.output == "Hello."
    stored = b"".join(event.SerializeToString() for event in histories(cluster, result.run_id)[0].events)
    assert b"writer" in stored
    assert b"secret" not in stored
