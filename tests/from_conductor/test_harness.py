"""Programs in the shape of Conductor's SDK, run through `pacc.conductor`."""

import asyncio
import json
import threading

import pytest

import pacc
from pacc import conductor
from pacc.conductor import (
    Agent,
    AgentRuntime,
    Context,
    Guardrail,
    GuardrailResult,
    LLMGuardrail,
    OnFail,
    Position,
    RegexGuardrail,
    Strategy,
    guardrail,
    plan_execute,
    tool,
)
from pacc.conductor.plans import Generate, Op, Plan, Ref, Step, Validation
from pacc.conductor.tool import ToolDef, agent_tool
from pacc.testing import ScriptedModel

calling = ScriptedModel.calling


@tool
def stock(item: str) -> dict:
    """How many are left."""
    return {"item": item, "left": 3}


@tool
def broken() -> str:
    raise RuntimeError("out of order")


@pytest.fixture
def sent():
    return []


@pytest.fixture
def mailer(sent):
    def declare(**options):
        @tool(**options)
        def mail(text: str) -> str:
            sent.append(text)
            return f"sent {text}"

        return mail

    return declare


def one(name, **args):
    return Plan([Step("only", [Op(name, args)])])


def run(tools, plan, **options):
    return AgentRuntime(**options).run(plan_execute("shop", tools=tools), "Go.", plan=plan)


def harness(tools, planner=None, **options):
    planner = planner or Agent("planner")
    return Agent("shop", tools=tools, strategy=Strategy.PLAN_EXECUTE, planner=planner, **options)


def shown(request):
    return json.dumps(request.messages)


def test_a_static_plan_pipes_results_and_asks_no_model(capsys):
    @tool(name="describe")
    async def words(record: dict, unit) -> str:
        return f"{record['left']} {unit}"

    plan = Plan(validation=[Validation("stock", {"item": "tea"}, "$.left > 0")])
    plan.steps.append(Step("look", operations=[Op("stock", args={"item": "tea"})]))
    plan.steps.append(Step("say", [Op("describe", {"record": Ref("look"), "unit": "tins"})], ["look"]))
    with AgentRuntime() as runtime:
        shop = plan_execute(name="shop", tools=[stock, words], model="openai/gpt-4o-mini")
        result = runtime.run(shop, "unused", plan=plan, timeout=30)
    assert (result.output, f"{result.status}", result.finish_reason) == (
        {"result": "3 tins"},
        "COMPLETED",
        "stop",
    )
    assert result.is_success and result.execution_id and result.error is result.token_usage is None
    assert result.tool_calls[0] == {"name": "stock", "args": {"item": "tea"}}
    assert result.run.steps["look"].output == stock("tea")
    result.print_result()
    assert capsys.readouterr().out.startswith("3 tins\n")


def test_an_empty_depends_on_keeps_the_written_order(mailer):
    steps = [Step(name, [Op("mail", {"text": name})], depends_on=[]) for name in "ab"]
    assert "depends_on" not in json.dumps(Plan(steps).to_dict())
    assert (
        pacc.compile(Plan(steps), tools=[pacc.tool(name="mail")(lambda text: 0)]).plan.steps[1].depends_on
        is None
    )


def test_the_planner_is_shown_its_instructions_context_and_prefill(mailer, sent):
    generate = Generate("Write a note.", '{"text": "..."}')
    planning = ScriptedModel(
        [f"```json\n{json.dumps(Plan([Step('a', [Op('mail', generate=generate)])]).to_dict())}\n```"]
    )
    shop = harness(
        [mailer()],
        Agent(
            "planner", planning, lambda: "Be frugal.", max_tokens=99, prefill_tools=[stock.call(item="tea")]
        ),
        model=ScriptedModel([pacc.ModelReply('{"text": "hi"}', tokens=7)]),
        planner_context=["https://example.invalid/text", Context(text="Mondays."), {"text": "No Sundays."}],
    )
    result = asyncio.run(AgentRuntime().run_async(shop, "Tell them."))
    assert result.is_success and sent == ["hi"] and result.token_usage.total_tokens == 7
    (request,) = planning.requests
    assert request.max_tokens == 99 and "How many are left" not in shown(request)
    for text in ("Be frugal.", "example.invalid/text", "Mondays.", "No Sundays.", "left", "Tell them."):
        assert text in shown(request)


def test_the_plan_source_answers_when_the_planner_gives_no_plan():
    @tool
    def saved() -> str:
        return json.dumps(one("stock", item="tea").to_dict())

    shop = harness([stock, saved], plan_source={"tool": "saved"}, model=ScriptedModel(["See the source."]))
    assert AgentRuntime().run(shop, "Go.").output["result"]["left"] == 3


def test_a_planner_calls_its_own_tools_and_a_plan_cannot(mailer, sent, tmp_path):
    forbidden, allowed = one("stock", item="tea").to_dict(), one("mail", text="3 left").to_dict()
    model = ScriptedModel([calling(("stock", {"item": "tea"})), forbidden, allowed])
    shop = harness([mailer()], Agent("planner", model, tools=[stock]))
    journal = tmp_path / "runs.db"
    result = AgentRuntime(journal=journal).run(shop, "Report the tea.")
    assert result.is_success and sent == ["3 left"]
    assert "Report the tea." in shown(model.requests[0]) and "mail" in shown(model.requests[0])
    assert "There is no tool `stock`" in shown(model.requests[2])
    assert pacc.replay(result.execution_id, journal=journal).output == "sent 3 left"


def test_the_fallback_has_its_own_tools_model_and_turns(mailer, sent):
    model = ScriptedModel([calling(("broken", {})), calling(("mail", {"text": "sorry"})), "Told them."])
    fallback = Agent("rescue", "acme/rescuer", "Apologise.", [mailer()])
    runtime = AgentRuntime(models={"acme/rescuer": model})
    result = runtime.run(harness([broken], fallback=fallback), "Go.", plan=one("broken"))
    assert (result.output, sent) == ({"result": "Told them."}, ["sorry"])
    assert [call["name"] for call in result.tool_calls] == ["broken", "mail"]
    assert "Apologise." in shown(model.requests[0]) and "out of order" in shown(model.requests[0])

    endless = ScriptedModel(calling(("stock", {"item": item})) for item in "abc")
    shop = harness([broken], fallback=Agent("rescue", endless, tools=[stock]), fallback_max_turns=2)
    assert AgentRuntime().run(shop, "Go.", plan=one("broken")).is_failed and len(endless.requests) == 2


def test_a_fallback_does_not_repeat_a_write_and_says_whom_it_would_ask(mailer, sent):
    model = ScriptedModel(lambda request: calling(("mail", {"text": "hi"})))
    shop = plan_execute("shop", tools=[mailer(), broken], fallback_instructions="Go on.", model=model)
    result = AgentRuntime().run(shop, "Go.", plan=one("broken"))
    assert (result.status, sent) == ("FAILED", ["hi"]) and "`journal` or an `approver`" in result.error


def test_without_a_fallback_a_failure_is_the_result_and_no_write_is_retried():
    result = run([broken], one("broken"))
    assert (result.status, result.finish_reason, result.run.usage.tool_calls) == ("FAILED", "error", 1)
    assert "out of order" in result.error == result.output["error"]


def test_a_tool_that_is_declared_safe_keeps_its_retries():
    from pacc.toolsources.conductor import conductor_tool

    assert conductor_tool(tool(stock, effect="read", retry_count=4)).spec.retries == 4
    assert conductor_tool(tool(stock, retry_count=4)).spec.retries == 0


def test_a_bad_static_plan_is_rejected_before_anything_runs():
    with pytest.raises(pacc.PlanError, match="no tool `stok`"):
        run([stock], one("stok", item="tea"))


def test_a_timeout():
    release = threading.Event()
    slow = tool(lambda: release.wait(5), name="slow", effect="read")
    result = run([slow], one("slow"), timeout=0.02)
    release.set()
    assert (result.status, result.finish_reason) == ("TIMED_OUT", "timeout")


def test_agents_serve_as_tools():
    def reply(request):
        if "Look it up." not in shown(request):
            return "tea!" if "about tea" in shown(request) else "jam!"
        assert "any tea?" in shown(request)
        return "three" if "left" in json.dumps(request.messages[2:]) else calling(("stock", {"item": "tea"}))

    model = ScriptedModel(reply)
    poet, clerk = Agent("poet", model, "Rhyme.", max_tokens=30), Agent("clerk", model, "Look it up.", [stock])
    inner = plan_execute("inner", tools=[stock], model="acme/counter")
    models = {"acme/counter": ScriptedModel([one("stock", item="jam").to_dict()])}
    asked = [("poet", "about tea"), ("poet", "about jam"), ("ask", "any tea?"), ("inner", "Count the jam.")]
    plan = Plan([Step("all", [Op(name, {"request": text}) for name, text in asked], parallel=True)])
    result = run([agent_tool(poet), agent_tool(clerk, name="ask"), agent_tool(inner)], plan, models=models)
    assert result.output["result"] == ["tea!", "jam!", "three", {"item": "jam", "left": 3}]
    assert {request.max_tokens for request in model.requests} == {30, None}


def test_an_agent_that_is_a_tool_keeps_its_guardrails():
    model = ScriptedModel(["fine"])
    rule = RegexGuardrail("^rude$", position="input")
    result = run([agent_tool(Agent("poet", model, guardrails=[rule]))], one("poet", request="rude"))
    assert result.finish_reason == "guardrail" and not model.requests


def test_an_approval_waits_and_the_run_resumes(mailer, sent, tmp_path):
    shop = plan_execute("shop", tools=[mailer(approval_required=True)])
    with pytest.raises(pacc.PlanError, match="approv"):
        AgentRuntime().run(shop, "Go.", plan=one("mail", text="hi"))
    assert AgentRuntime(approver=lambda call: False).run(shop, "Go.", plan=one("mail", text="hi")).is_rejected
    runtime = AgentRuntime(journal=tmp_path / "runs.db")
    result = runtime.run(shop, "Go.", plan=one("mail", text="hi"))
    assert (result.status, result.is_failed, sent) == ("WAITING", False, [])
    pacc.approve(result.execution_id, journal=tmp_path / "runs.db")
    assert runtime.resume(result.execution_id, shop).is_success and sent == ["hi"]


def test_max_calls_holds_for_the_plan_and_the_fallback_together(mailer, sent):
    model = ScriptedModel([calling(("mail", {"text": "b"})), calling(("mail", {"text": "c"})), "Done."])
    shop = plan_execute(
        "shop", tools=[mailer(max_calls=2), broken], fallback_instructions="Go on.", model=model
    )
    plan = Plan([Step("a", [Op("mail", {"text": "a"}), Op("broken", {})])])
    AgentRuntime().run(shop, "Go.", plan=plan)
    assert sent == ["a", "b"]


@guardrail(name="quiet")
def lower(text):
    return GuardrailResult(text == text.lower(), "Too loud.", text.lower())


async def never(text):
    return GuardrailResult(False, "Never.")


@pytest.mark.parametrize(
    ("rules", "made", "answer"),
    [
        ([RegexGuardrail('"text": "HI"', position=Position.INPUT)], [], None),
        ([RegexGuardrail("BYE", position="input"), RegexGuardrail("^sent", mode="allow")], ["HI"], "sent HI"),
        ([RegexGuardrail("^sent")], ["HI"], None),
        ([RegexGuardrail("^sent", on_fail=OnFail.RETRY)], ["HI"], None),
        ([Guardrail(lower, Position.INPUT, OnFail.FIX)], ["hi"], "sent hi"),
        ([Guardrail(lower, on_fail="fix")], ["HI"], "sent hi"),
        ([lower], ["HI"], None),
        ([Guardrail(never, "input")], [], None),
        ([Guardrail(lambda text: None, "input")], [], None),
        ([LLMGuardrail("acme/judge", "No shouting.", position="input")], [], None),
    ],
)
def test_a_tools_guardrails(mailer, sent, rules, made, answer):
    judge = ScriptedModel([{"passed": False, "reason": "It shouts."}])
    result = run([mailer(guardrails=rules)], one("mail", text="HI"), models={"acme/judge": judge})
    assert (sent, result.output["result"]) == (made, answer)
    assert result.finish_reason == ("stop" if answer else "guardrail")


def test_guardrails_on_the_prompt_and_the_answer(mailer, sent):
    rules = [
        RegexGuardrail("^secret$", position="input", message="No secrets."),
        Guardrail(lower, on_fail="fix"),
    ]
    shop = harness([mailer()], guardrails=rules)
    with pytest.raises(ValueError, match="No secrets"):
        AgentRuntime().run(shop, "secret", plan=one("mail", text="HI"))
    assert sent == []
    assert AgentRuntime().run(shop, "Go.", plan=one("mail", text="HI")).output == {"result": "sent hi"}


def test_a_task_reference_is_logged(mailer, caplog):
    plan = Plan(
        [Step("look", [Op("stock", {"item": "tea"})]), *one("mail", text="${s_look_0.output.item}").steps]
    )
    run([stock, mailer()], plan)
    assert 'Ref("look.item")' in caplog.text


def test_a_method_and_a_declaration_by_hand():
    class Shelf:
        size = 4

        @tool
        def count(self, context: str) -> int:
            return self.size

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    double = ToolDef("double", "Doubles.", schema, func=lambda n: n * 2)
    plan = Plan([Step("a", [Op("count", {"context": ""})]), Step("b", [Op("double", {"n": Ref("a")})])])
    assert run([Shelf().count, double], plan).output == {"result": 8}


@pytest.mark.parametrize(
    ("name", "attempt"),
    [
        *((each.name, lambda s=each: Agent("a", strategy=s)) for each in list(Strategy)[1:-1]),
        ("HANDOFF", lambda: Agent("a", agents=[Agent("b")])),
        ("HANDOFF", lambda: AgentRuntime().run(Agent("a"), "Go.")),
        ("planner", lambda: Agent("a", strategy="plan_execute", tools=[stock])),
        ("planner", lambda: Agent("a", planner=Agent("b"))),
        ("memory", lambda: Agent("a", memory=object())),
        ("local_code_execution", lambda: Agent("a", local_code_execution=True)),
        ("guardrails", lambda: AgentRuntime().run(harness([stock], Agent("p", guardrails=[lower])), "Go.")),
        ("external", lambda: tool(external=True)(stock)),
        ("external", lambda: Guardrail(name="remote")),
        ("credentials", lambda: run([tool(stock, credentials=["KEY"])], None)),
        ("ToolContext", lambda: run([tool(lambda context: 1, name="t")], None)),
        ("http", lambda: run([ToolDef("t", tool_type="http")], None)),
        ("optional", lambda: agent_tool(Agent("a"), optional=True)),
        ("server_url", lambda: AgentRuntime(server_url="elsewhere")),
        ("session_id", lambda: AgentRuntime().run(harness([stock]), "Go.", session_id="s")),
        ("deploy", lambda: AgentRuntime().deploy),
        ("http_tool", lambda: exec("from pacc.conductor import http_tool")),
        ("scatter_gather", lambda: conductor.scatter_gather),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, attempt):
    with pytest.raises(pacc.UsageError, match=name):
        attempt()


def test_an_option_at_its_default_is_not_refused_and_a_misspelt_one_is():
    assert Agent("a", memory=None, callbacks=[], synthesize=True, stateful=False).name == "a"
    with pytest.raises(TypeError, match="fallback_max_turns"):
        Agent("a", fallback_max_turn=2)
