"""A recorded result never goes to other arguments."""

import json
import weakref
from contextlib import closing

import pytest

import pacc
from pacc import JournalError
from pacc_runtime.journal import digests
from pacc_runtime.journal.digests import CallDigests
from pacc_runtime.journal.journal import Journal
from pacc_runtime.machine.commands import CallModel, CallTool, CheckGuardrail
from pacc_runtime.tools.spec import ToolSpec
from support.durability import Script, query

EACH = "input amounts: [integer] step all = for n in amounts concurrency 1 { step p = pay(amount: n) }"


def call(arguments, tool="pay"):
    return CallTool("a", "a", ToolSpec(name=tool), arguments)


def store_drifted(journal, last, **inputs):
    """Copy the run `r` as `cut`, up to the entry `last`, with inputs that stand for a value that came out otherwise."""
    with closing(Journal(journal)) as opened:
        history = opened.history("r")
        log = opened.begin("cut", None, json.dumps(history.header | {"inputs": inputs}))
        for entry in history.entries[1:]:
            log.append(entry)
            if entry.kind == last:
                break
        log.commit()
        log.release(finished=False)


@pytest.mark.parametrize("last", ["intent", "returned", "question"])
def test_a_list_that_has_shifted_stops_the_run_and_leaves_it_as_it_was(journal, pay, paid, last):
    # An idempotent write that was in flight would be made again at once.
    tools = [pay.with_options(idempotent=True, approval=last == "question")]
    pacc.run(EACH, tools=tools, inputs={"amounts": [1, 2, 3]}, journal=journal, run_id="r")
    store_drifted(journal, last, amounts=[0, 1, 2, 3])
    paid.clear()
    before = query(journal, "SELECT * FROM events")
    for attempt in (pacc.resume, pacc.replay):
        with pytest.raises(
            JournalError, match=r'`all/p@0.*`pay`.* with \{"amount": 0\}.* check which writes'
        ):
            attempt("cut", tools=tools, journal=journal)
    assert (paid, query(journal, "SELECT * FROM events")) == ([], before)


def test_a_reply_does_not_go_to_another_prompt(journal):
    plan = 'input who: string step note = generate "Thank them." context who'
    pacc.run(plan, inputs={"who": "Ann"}, model=Script("Thanks, Ann."), journal=journal, run_id="r")
    store_drifted(journal, "returned", who="Bo")
    with pytest.raises(JournalError, match="to the model"):
        pacc.resume("cut", model=Script("Thanks, Bo."), journal=journal)


@pytest.mark.parametrize("approval", [False, True])
def test_a_recording_replays_with_a_result_that_changes_later_calls(journal, pay, tmp_path, approval):
    tools = [pay.with_options(approval=approval), pacc.tool(lambda: 5, name="owed", effect="read")]
    plan = "step o = owed() step p = pay(amount: o) output [o, p]"
    pacc.run(plan, tools=tools, journal=journal, run_id="r", approver=lambda waiting: True)
    pacc.export("r", path := tmp_path / "run.json", journal=journal)
    data = json.loads(path.read_text())
    next(event for event in data["events"] if event["call"] == "o")["value"] = 7
    path.write_text(json.dumps(data))
    assert (data["pacc_recording"], pacc.replay(path).output) == (2, [7, 5])


def test_calls_that_differ_have_different_digests():
    long = "x" * 1000
    values = [1, 1.0, True, "1", None, "null", [], {}, [[]], ["a", "b"], ['a","b'], long, long + "y", [long]]
    calls = [
        *(call({"v": value}) for value in values),
        call({"w": 1}),
        call({"v": 1}, "refund"),
        CheckGuardrail("a", "pay", "small", {"v": 1}),
        CheckGuardrail("a", "pay", "known", {"v": 1}),
        CallModel("a", pacc.ModelRequest(messages=[])),
        CallModel("a", pacc.ModelRequest(messages=[], model="other")),
    ]
    assert len(set(map(CallDigests(2).of, calls))) == len(calls)


def test_the_encoding_is_that_of_the_spec():
    """Stored runs depend on it."""
    long = digests._hash(f'"{"x" * 255}"')
    text = f'"tool","pay",{{"a":[1.0,null,true,"é\\n"],"b":#{long}}}'
    arguments = {"b": "x" * 255, "a": [1.0, None, True, "é\n"]}
    assert CallDigests(2).of(call(arguments)) == digests._hash(text)[:16]


def test_what_calls_share_is_hashed_once(monkeypatch):
    hashed, real = [], digests._hash
    monkeypatch.setattr(digests, "_hash", lambda text: hashed.append(len(text)) or real(text))
    monkeypatch.setattr(digests, "_CHARACTERS_PER_SWEEP", 1000)
    shared, run, messages = {"text": "x" * 1_000_000}, CallDigests(2), []
    for n in range(30):
        messages = [*messages, {"role": "user", "content": f"{n}" + "y" * 10_000}]
        run.of(CallModel("m", pacc.ModelRequest(messages=messages)))
        last = run.of(call({"data": [shared, n]}))
    assert sum(hashed) < 1_400_000
    assert last == CallDigests(2).of(call(json.loads(json.dumps({"data": [shared, n]}))))


def test_a_turn_of_a_conversation_costs_only_its_new_messages(monkeypatch):
    def digest(run, messages):
        return run.of(CallModel("m", pacc.ModelRequest(messages=messages)))

    hashed, real = [], digests._hash
    monkeypatch.setattr(digests, "_hash", lambda text: hashed.append(text) or real(text))
    run, messages = CallDigests(2), [{"role": "user", "content": str(n)} for n in range(100)]
    last = [digest(run, messages[:length]) for length in range(2, 101, 2)][-1]
    assert len(hashed) == 100 + 50
    assert last == digest(CallDigests(2), messages)
    assert last != digest(run, [{"role": "user", "content": "other"}, *messages[1:]])


def test_a_value_that_the_run_has_dropped_is_let_go(monkeypatch):
    class Watched(list):
        pass

    monkeypatch.setattr(digests, "_CHARACTERS_PER_SWEEP", 0)
    run, value = CallDigests(2), Watched(range(200))
    alive = weakref.ref(value)
    run.of(call({"v": [value] * 5}))
    del value
    run.of(call({}))
    assert alive() is None
