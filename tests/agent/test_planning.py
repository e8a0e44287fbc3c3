import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pacc
from pacc.agent.planner import plan_schema
from pacc.agent.references import read_reference
from pacc.testing import ScriptedModel
from pacc.toolsources.loader import load_tools
from support.agents import FAIL, agent, codes, prompt
from support.model_server import ModelServer

LOOK = "step a = look(value: 81)"
DECLINED = {"impossible": "no oven"}


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_one_model_call_plans_and_none_runs(shop, backend):
    result = anyio.run(agent(shop, LOOK).run_async, "Look.", backend=backend)
    assert (result.status, result.output, result.usage.model_calls) == ("completed", 81, 1)
    assert [(plan["version"], plan["status"]) for plan in result.to_dict()["plans"]] == [(1, "completed")]


@pytest.mark.parametrize(
    "form, has_schema", [(None, False), ("constrained", True), ("json", False), ("plan", False)]
)
def test_the_prompt_has_the_real_catalogue(shop, form, has_schema):
    made = agent(shop, LOOK, form=form, instructions="Be brief.")
    assert made.run("Look {{ 7 * 7 }}.").output == 81
    asked = prompt(made.planner)
    assert "refund(order: integer, amount: number) -> string [write] Pay an order back." in asked
    assert "Be brief." in asked and "Goal: Look {{ 7 * 7 }}." in asked and "read_file" not in asked
    assert (made.planner.requests[0].schema is not None) == has_schema


def test_diagnostics_go_back_until_the_repairs_are_spent(shop):
    made = agent(shop, *['step p = post(to: "a")\nstep a = lok()'] * 4)
    result = made.run("Look.")
    assert (result.status, codes(result), result.plans, shop.calls) == (
        "failed",
        ["no-valid-plan", "unknown-tool"],
        (),
        [],
    )
    assert [request.schema is not None for request in made.planner.requests] == [False, False, False, True]
    assert "[unknown-tool] In step a: There is no tool `lok`. Did you mean `look`?" in prompt(made.planner)


@pytest.mark.parametrize(
    "reply, code",
    [
        (pacc.ModelReply('step p = post(to: "a")', cut_off=True), "truncated"),
        ("input who: string\nstep p = post(to: who)", "bad-input"),
        ('step g = generate "Write."', "no-model"),
        ("No idea.", "no-plan"),
    ],
)
def test_a_plan_that_cannot_start_is_repaired(shop, reply, code):
    made = agent(shop, reply, LOOK)
    assert (made.run("Look.").output, shop.calls) == (81, [])
    assert f"[{code}]" in prompt(made.planner)


@pytest.mark.parametrize(
    "reply", [DECLINED, {"steps": [DECLINED]}, {"plan": DECLINED}, '[{"impossible": "no oven"}]']
)
def test_the_planner_may_decline(shop, reply):
    result = agent(shop, reply, fallback=ScriptedModel([])).run("Bake.")
    assert codes(result) == ["impossible"] and "no oven" in result.errors[0].message


def test_an_argument_is_no_refusal(shop):
    assert agent(shop, 'step a = look(value: {impossible: "x"})').run("Look.").output == {"impossible": "x"}


@pytest.mark.parametrize("inputs", [[1], {1: 2}])
def test_inputs_need_names(shop, inputs):
    with pytest.raises(pacc.UsageError, match="`inputs`"):
        agent(shop).run("Look.", inputs=inputs)


def test_a_users_plan_is_rejected_before_anything_runs(shop):
    with pytest.raises(pacc.PlanError, match="unknown-tool") as caught:
        agent(shop, plan='step p = post(to: "a")\nstep b = lok()').run("Look.")
    assert (caught.value.diagnostics[0].line, shop.calls) == (2, [])


def test_inputs_stay_in_scope_for_later_plans(shop):
    made = agent(shop, "step b = look(value: n + m)", plan=f"input n: integer\ninput m: integer = 2\n{FAIL}")
    assert made.run("Add.", inputs={"n": 40}).output == 42


def test_context_and_prefill_reach_the_planner(shop, tmp_path):
    (tmp_path / "rules.txt").write_text("Größe matters", encoding="utf-16")
    prefill = [pacc.Op("look", {"value": "three open orders"})]
    made = agent(shop, LOOK, context=["A note.", tmp_path / "rules.txt"], prefill=prefill)
    made.run("Look.")
    assert all(text in prompt(made.planner) for text in ("A note.", "Größe matters", "three open orders"))


def fetched(body, content_type):
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode() + body)

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        return read_reference(f"http://127.0.0.1:{server.server_port}/rules")["text"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("content_type", ["text/plain", "text/plain; charset={}"])
def test_a_context_url_reads_as_the_same_file_does(tmp_path, encoding, content_type):
    (file := tmp_path / "rules.txt").write_bytes("\ufeffGröße 一".encode(encoding))
    assert (
        fetched(file.read_bytes(), content_type.format(encoding))
        == read_reference(file)["text"]
        == "Größe 一"
    )


def test_a_context_url_is_in_a_legacy_encoding_only_if_it_says_so():
    body = "Rules\nGröße".encode("cp1252")
    assert fetched(body, "text/plain; charset=windows-1252") == "Rules\nGröße"
    with pytest.raises(pacc.UsageError, match=r"/rules`.*0xF6 on line 2"):
        fetched(body, "text/plain")
    with pytest.raises(pacc.UsageError, match="charset 'zlib' is not usable"):
        fetched(body, "text/plain; charset=zlib")


def test_a_context_url_that_fails_is_refused_without_its_secrets(shop):
    with ModelServer() as server, pytest.raises(pacc.UsageError, match="answered with the status") as caught:
        agent(shop, LOOK, context=[f"{server.url}/rules?token=hush"]).run("Look.")
    assert "hush" not in str(caught.value)


def test_plan_source_supplies_a_plan_that_the_reply_lacks(shop):
    assert agent(shop, "Saved it.", plan_source=pacc.Op("look", {"value": LOOK})).run("Look.").output == 81


def test_a_dry_run_only_plans(shop):
    result = agent(shop, 'step p = post(to: "a")\non_success label(text: "x")', dry_run=True).run("Post.")
    assert (result.status, result.plans[0].status, shop.calls) == ("completed", "planned", [])
    assert result.output == result.plans[0].plan


@pytest.mark.parametrize("answer, status, posts", [(True, "completed", 1), (False, "failed", 0)])
def test_confirm_shows_what_the_plan_can_do(shop, answer, status, posts):
    seen = []
    made = agent(shop, 'step p = post(to: "a")\non_failure post(to: "b")', confirm=True)
    result = made.run("Post.", approver=lambda waiting: seen.append(waiting) or answer)
    assert (result.status, len(shop.calls), len(made.planner.requests)) == (status, posts, 1)
    assert seen[0].tool == "plan" and seen[0].message.startswith(
        'Plan 1 is ready to run.\n\nstep p = post(to: "a")'
    )


def test_the_final_plan_runs_alone(shop):
    first = f'step a = look(value: 20)\nstep p = post(to: "a")\n{FAIL}'
    result = agent(shop, first, "step b after p = look(value: a + 1)").run("Add.")
    assert pacc.run(result.final_plan, tools=shop.tools).output == result.output == 21


def test_one_budget_spans_every_version(shop):
    result = agent(shop, FAIL, FAIL + "\noutput 1", LOOK).run("Look.", max_model_calls=2)
    assert (codes(result)[-1], result.usage.model_calls) == ("budget", 2)


def test_prompts_can_be_overridden(shop, tmp_path):
    (tmp_path / "goal.jinja").write_text("Ziel: {{ goal }}")
    made = agent(shop, LOOK, prompts=tmp_path)
    made.run("Schau.")
    assert made.planner.requests[0].messages[1]["content"] == "Ziel: Schau."
    (tmp_path / "goal.jinja").write_text("\n{{ gaol }}")
    with pytest.raises(pacc.UsageError, match=r"line 2.*Did you mean `goal`"):
        agent(shop, prompts=tmp_path)


@pytest.mark.parametrize(
    "option", [{"verify": "all"}, {"max_replans": -1}, {"threshold": 7}, {"fallback": "yes"}]
)
def test_bad_options_are_refused(option):
    with pytest.raises(pacc.UsageError, match=next(iter(option))):
        pacc.Agent(tools=[], **option)


def test_plan_execute_plans_once_and_falls_back_when_instructed(shop):
    model = ScriptedModel([FAIL, "Done by hand."])
    made = pacc.plan_execute("desk", tools=shop.tools, model=model, fallback_instructions="Improvise.")
    assert made.run("Look.").output == "Done by hand."
    assert "Improvise." in prompt(model)


@st.composite
def constrained_plans(draw):
    steps = []
    for index in range(draw(st.integers(1, 4))):
        value = st.integers(0, 9) | st.sampled_from([{"$ref": f"s{n}"} for n in range(1, 6)])
        operation = {
            "tool": draw(st.sampled_from(["add", "ad"])),
            "args": {"a": draw(value), "b": draw(value)},
        }
        steps.append({"id": draw(st.sampled_from([f"s{index + 1}", "s1"])), "operations": [operation]})
    return {"steps": steps}


@pacc.tool(effect="pure")
def add(a: float, b: float) -> float:
    return a + b


FITS = jsonschema_rs.validator_for(plan_schema(load_tools([add]).specs, [], can_generate=False)).is_valid


@settings(derandomize=True, max_examples=30, deadline=None)
@given(constrained_plans())
def test_whatever_fits_the_constrained_schema_compiles(plan):
    try:
        compiles = bool(pacc.compile(plan, tools=[add]))
    except pacc.PlanError:
        compiles = False
    assert compiles or not FITS(plan)


def test_the_constrained_schema_covers_the_standard_packs():
    fits = jsonschema_rs.validator_for(
        plan_schema(load_tools(["files"]).specs, ["s1"], can_generate=True)
    ).is_valid
    read = {"tool": "read_file", "args": {"path": {"$ref": "item"}}}
    loop = {"id": "s2", "for": "item", "in": {"$ref": "s1"}, "steps": [{"operations": [read]}]}
    summary = {
        "id": "s3",
        "operations": [{"generate": {"instructions": "Sum up.", "context": {"$ref": "s2"}}}],
    }
    assert fits({"steps": [loop, summary]}) and not fits({"steps": [summary, loop]})
