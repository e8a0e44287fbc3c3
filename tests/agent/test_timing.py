"""Whichever call ends first, the same request gets a recorded result, and the same one waits for a person."""

import random

import pytest

from pacc.agent.api import prepare_agent
from pacc.testing import ScriptedModel
from pacc_runtime.machine.commands import AskPerson, CallModel, CallTool, Outcome
from support.agents import FAIL, agent

POST = 'post(to: "a")'
ONCE = f"step p = {POST}\n{FAIL}"


def freed(first, second):
    return f"step x = look()\nstep y = look()\nstep a after x = {first}\nstep b after y = {second}"


def ending(shop, plans, seed, policy=None):
    """The result with calls ending in a random order. Each returns its own id, and a task posts once."""
    options = {"model": ScriptedModel([])}
    made = agent(shop, max_replans=len(plans) - 1)
    machine = prepare_agent(made._definition, "Go.", None, options, policy).header.machine()
    replies, chooser = iter(plans), random.Random(seed)

    def answer(command):
        if isinstance(command, CallTool):
            return Outcome("raised" if command.arguments.get("fail") else "returned", command.id)
        request, calls = command.request, []
        if request.tools and request.messages[-1]["role"] != "tool":
            calls = [{"id": "c", "name": "post", "arguments": '{"to": "a"}'}]
        text = "Done." if request.tools else next(replies)
        return Outcome("returned", {"text": text, "tool_calls": calls, "cut_off": False, "tokens": 0})

    while True:
        while machine.busy:
            machine.advance()
        if not (calls := [each for each in machine.pending() if isinstance(each, CallTool | CallModel)]):
            assert machine.finished or any(isinstance(each, AskPerson) for each in machine.pending())
            return machine.result()
        command = chooser.choice(calls)
        machine.deliver(command.id, answer(command))


def the_ending(shop, *plans, policy=None):
    first, *others = (ending(shop, plans, seed, policy) for seed in range(12))
    assert all(other.to_dict() == first.to_dict() for other in others)
    return first


def test_equal_writes_are_recorded_in_written_order(shop):
    first = f"{freed(POST, POST)}\n{FAIL}"
    assert the_ending(shop, first, f"step c = {POST}\nstep d = {POST}\noutput [c, d]").output == [
        "v1/a",
        "v1/b",
    ]


def test_the_latest_write_with_a_key_is_the_last_written(shop):
    first = freed("refund(order: 7, amount: 1)", "refund(order: 7, amount: 2)")
    assert the_ending(shop, f"{first}\n{FAIL}", "step c = refund(order: 7, amount: 2)").output == "v1/b"


@pytest.mark.parametrize(
    "second",
    [
        f"{freed(POST, POST)}\noutput [a, b]",
        f"step a after x = {POST}\nstep x = look()\nstep y = look()\nstep b after y = {POST}\noutput [a, b]",
        f"step all = for n in [1, 2] concurrency 2 {{ step x = look()\nstep a = {POST} }}",
    ],
)
def test_the_first_written_request_gets_the_recorded_result(shop, second):
    handed_back, new = the_ending(shop, ONCE, second).output
    assert handed_back == "v1/p" and new.startswith("v2/")


def test_a_request_does_not_wait_for_steps_that_will_never_run(shop):
    second = f"{FAIL}\nstep blocked after broken = look()\nstep a after none = {POST}"
    assert the_ending(shop, ONCE, second).steps["a"].output == "v1/p"


@pytest.mark.parametrize(
    "calls, waits", [(("inspect()", 'label(text: "x")'), False), (('label(text: "x")', "inspect()"), True)]
)
def test_written_since_means_written_above(shop, calls, waits):
    assert bool(the_ending(shop, f"step i = inspect()\n{FAIL}", freed(*calls)).waiting) == waits


def test_of_two_tasks_that_ask_for_one_write_side_by_side_exactly_one_waits(shop):
    task = 'task "Post." using post'
    for seed in range(12):
        assert [each.reason for each in ending(shop, [freed(task, task)], seed).waiting] == ["repeat"]


def test_what_is_left_of_the_policy_goes_to_the_first_written(shop):
    second = freed('post(to: "b")', 'post(to: "c")')
    result = the_ending(shop, ONCE, second, policy={"max_calls": {"post": 2}, "max_model_calls": None})
    assert [(error.code, error.step) for error in result.errors] == [("policy", "b")]


def test_a_result_that_is_handed_back_does_not_count_against_the_policy(shop):
    second = f'step a = {POST}\nstep b = post(to: "b")'
    result = the_ending(shop, ONCE, second, policy={"max_calls": {"post": 2}, "max_model_calls": None})
    assert result.output == "v2/b"


def test_a_write_that_is_undone_above_no_longer_holds_its_key(shop):
    paid = "refund(order: 1, amount: 5)"
    second = (
        "step x = look()\nstep y = look()\n"
        f'step t after x = try do {{ step r = {paid} undo post(to: "bank")\nstep f after r = look(fail: true) }}\n'
        "step s after y = refund(order: 1, amount: 6)"
    )
    assert the_ending(shop, f"step r = {paid}\n{FAIL}", second).output == "v2/s"
