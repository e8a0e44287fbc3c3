"""What a model is sent, and which of its slips are mended."""

import base64
import dataclasses
import json

import attrs
import pytest

import pacc
from pacc import ModelReply
from pacc.testing import ScriptedModel, run_in_order
from pacc_runtime.machine.conversations import CONVERSATION_FUNCTIONS, Turn
from pacc_runtime.media import MAX_SENT
from pacc_runtime.schemas.nulls import without_refused_nulls
from pacc_runtime.text.slips import is_written_call, unescaped_latex

CALL = '{"name": "stock", "arguments": {"item": "kettle"}}'
PIXELS = "QUJD" * 100


def image(number=0, mime_type="image/png"):
    return {
        "type": "image",
        "mimeType": mime_type,
        "data": PIXELS + base64.b64encode(b"%03d" % number).decode(),
    }


@pacc.tool(effect="read")
def stock(item: str, shop: str = "main") -> str:
    return f"{item} at {shop}"


@pacc.tool(effect="read")
def shots(first: int, count: int) -> dict:
    return {"title": "Checkout", "pages": [image(first + number) for number in range(count)]}


def ask(plan, *replies, tools=(stock, shots), **options):
    model = ScriptedModel(replies)
    return run_in_order(plan, tools=list(tools), model=model, order=0, **options).result, model.requests


def parts(request):
    contents = (message["content"] or "" for message in request.messages)
    return [
        p for each in contents for p in ([{"type": "text", "text": each}] if isinstance(each, str) else each)
    ]


def text_of(request):
    return " ".join(part.get("text", "") for part in parts(request))


def images_of(request):
    return [part["image_url"]["url"] for part in parts(request) if part["type"] == "image_url"]


def warnings(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    ("plan", "first"),
    [
        ('task "Go." using stock', ScriptedModel.calling(("stock", {"item": "a"}))),
        ('task "Go." using stock', ModelReply(CALL)),
        ('generate "Go." as integer', ModelReply("many")),
    ],
)
def test_a_replys_state_comes_back(plan, first):
    _, requests = ask(f"step a = {plan}", attrs.evolve(first, state={"signature": "s"}), "7")
    assert requests[1].messages[2]["state"] == {"signature": "s"}


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}]",
        f"Let me look.\n```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        '{"name": "invented", "arguments": {}}',
        '{"name": "stock"}',
        '{"type": "function", "name": "stock", "parameters": {"item": "a"}}',
        "{'tool': 'stock', 'args': {'item': 'a'}}",
        '[TOOL_CALLS]stock[ARGS]{"item": "a"}',
        "<function=stock><parameter=item>a</parameter></function>",
        "<|python_tag|>stock.call(item='a')",
        '[stock(item="a")]',
        "```tool_code\nprint(default_api.stock(item='a'))\n```",
        "Thought: look.\nAction: stock\nAction Input: a",
    ],
)
def test_spellings_of_a_call(text):
    assert is_written_call(text, ["stock"])


@pytest.mark.parametrize(
    "text",
    [
        "I called stock(item='a'), and there are 7.",
        "stock (kettles): 7 (low)",
        '{"name": "stock", "count": 7}',
        '{"name": "Pump", "parameters": {"bar": 3}}',
        "Qwen wraps calls in `<tool_call>` tags.",
    ],
)
def test_answers_that_resemble_a_call(text):
    assert not is_written_call(text, ["stock"])


def test_a_call_as_text_is_neither_run_nor_the_answer():
    result, requests = ask('step a = task "Go." using stock', CALL, "Seven.")
    assert (result.output, warnings(result)) == ("Seven.", ["call-as-text"])
    assert "nothing was run" in requests[1].messages[-1]["content"]
    result, _ = ask('step a = task "Go." using stock', *[CALL] * 8)
    assert result.errors[0].code == "out-of-rounds"


@pytest.mark.parametrize("command", [r"\frac", r"\beta", r"\times", r"\text{", r"\rho", r"\nabla"])
def test_latex_is_recognised(command):
    assert unescaped_latex({"a": [json.loads(f'"x {command} y"')]}) == command


def test_tabs_and_line_ends_are_no_latex():
    assert unescaped_latex("a\tan apple\ttext\r\nequal\neq = 1\nnu\f\nPage 2 \\frac") is None


def test_latex_is_asked_for_again_and_then_warned_of():
    plan, bad = 'step a = generate "Go." as {tex: string}', r'{"tex": "\frac12"}'
    result, requests = ask(plan, bad, {"tex": r"\frac12"})
    assert (result.output, warnings(result)) == ({"tex": r"\frac12"}, [])
    assert r"`\frac`" in requests[1].messages[-1]["content"]
    assert warnings(ask(plan, bad, bad)[0]) == ["unescaped-latex"]
    call = ScriptedModel.calling(("stock", {"item": "\frac12"}))
    result, requests = ask('step a = task "Go." using stock', call, call, "Done.")
    assert "not run" in requests[1].messages[-1]["content"]
    assert warnings(result) == ["unescaped-latex"]


def test_null_leaves_an_optional_argument_out():
    arguments = {"item": "a", "shop": None}
    assert ask('step a = stock() generate "Go."', arguments)[0].output == "a at main"
    _, requests = ask('step a = task "Go." using stock', ScriptedModel.calling(("stock", arguments)), "Done.")
    assert requests[1].messages[-1]["content"] == "a at main"


def test_only_nulls_that_are_optional_and_refused_are_dropped():
    text = {"type": "string"}
    row = {"properties": {"a": text, "b": {"type": ["string", "null"]}, "c": text}, "required": ["c"]}
    schema = {"items": {"anyOf": [text, {"$ref": "#/$defs/row"}]}, "$defs": {"row": row}}
    assert without_refused_nulls([{"a": None, "b": None, "c": ""}], schema) == [{"b": None, "c": ""}]
    assert without_refused_nulls({"c": None}, row) == {"c": None}


@dataclasses.dataclass
class Stay:
    nights: int

    def __post_init__(self):
        if self.nights < 1:
            raise ValueError("too short")


@pacc.tool(effect="write", approval=True)
def book(stay: Stay, note: str) -> int:
    return stay.nights


def test_a_validator_objects_before_anyone_is_asked():
    bad, good = ({"stay": {"nights": nights}, "note": ""} for nights in (0, 2))
    asked = []
    options = {"tools": [book], "approver": lambda call: asked.append(call.args) or True}
    result, requests = ask('step a = book() generate "Go."', bad, good, **options)
    assert (result.output, asked) == (2, [good])
    assert "too short" in requests[1].messages[-1]["content"]
    result, _ = ask('step a = book() generate "Go."', bad, bad, **options)
    assert (result.errors[0].code, asked) == ("generate-failed", [good])


def test_the_model_is_not_blamed_for_a_fixed_argument():
    plan = 'step a = book(stay: {nights: 0}) generate "Go."'
    result, requests = ask(plan, {"note": ""}, tools=[book.with_options(approval=False)])
    assert (result.errors[0].code, len(requests)) == ("tool-failed", 1)


@pytest.mark.parametrize("form", ['generate "Look." context {deep: [a, a]}', 'task "Look." using stock'])
def test_media_in_a_value_are_attached_once(form):
    _, (request,) = ask(f"step a = shots(first: 0, count: 1)\nstep b = {form}", "Seen.")
    assert images_of(request) == [f"data:image/png;base64,{image()['data']}"]
    assert "[attachment 1: image/png, 303 bytes]" in text_of(request)
    assert PIXELS not in text_of(request)


def test_a_pdf_is_a_file_and_other_kinds_are_described():
    pdf = {"type": "resource", "resource": {"uri": "a:b", "mimeType": "application/pdf", "blob": PIXELS}}
    plan = 'input x: any\nstep a = generate "Look." context x'
    result, (request,) = ask(plan, "Seen.", inputs={"x": [pdf, image(0, "image/tiff")]})
    assert parts(request)[-1]["file"]["file_data"] == f"data:application/pdf;base64,{PIXELS}"
    assert PIXELS not in text_of(request)
    assert (images_of(request), warnings(result)) == ([], ["media-not-sent"])


def test_a_task_keeps_its_newest_media():
    many = ScriptedModel.calling(("shots", {"first": 0, "count": MAX_SENT + 1}))
    one = ScriptedModel.calling(("shots", {"first": 50, "count": 1}))
    result, (_, second, third) = ask('step a = task "Look." using shots', many, one, "Seen.")
    assert [message["role"] for message in second.messages[-2:]] == ["tool", "user"]
    assert (len(images_of(second)), warnings(result)) == (MAX_SENT, ["media-not-sent"])
    assert images_of(third) == [*images_of(second)[1:], f"data:image/png;base64,{image(50)['data']}"]
    assert f"[attachment {MAX_SENT + 1}:" in text_of(third)
    assert PIXELS not in text_of(third)


def test_format_1_keeps_its_requests_and_readings():
    turn, reply = Turn(1, 0, {}, None), ModelReply(CALL).to_dict()
    assert CONVERSATION_FUNCTIONS["read_turn"](turn, reply, ["stock"], 8, [], [])["text"] == CALL
    messages = CONVERSATION_FUNCTIONS["prompt"](turn, {"instructions": "Go.", "context": image()}, None, None)
    assert messages[1]["content"] == f"Go.\n\nContext:\n{json.dumps(image())}"


def test_an_agent_describes_media_to_its_verifier_and_planner():
    rejected = ModelReply(json.dumps({"is_valid": False, "score": 0}))
    broken = ModelReply("step a = nothing()", state="thought")
    replies = [broken, "step a = shots(first: 0, count: 1)", rejected, {"impossible": "No."}]
    model = ScriptedModel(replies)
    pacc.Agent(tools=[shots], model=model, form="plan", verify="final").run("Look.")
    assert model.requests[1].messages[2]["state"] == "thought"
    for request in model.requests[2:4]:
        assert "[image/png, 303 bytes]" in text_of(request)
        assert "QUJD" not in text_of(request)


def test_the_fallback_is_offered_the_128_tools_that_fit_best():
    names = [*(f"other{number}" for number in range(130)), "findOrder", "planned"]
    model = ScriptedModel(['step a = planned(item: "a")\nrequire false', "Done."])
    options = {"form": "plan", "verify": "off", "fallback": True, "max_replans": 0, "max_repairs": 0}
    pacc.Agent(tools=[stock.with_options(name=name) for name in names], model=model, **options).run(
        "My order?"
    )
    assert [tool["name"] for tool in model.requests[1].tools] == [*names[:126], "findOrder", "planned"]


def test_state_media_and_validators_replay_from_the_journal(tmp_path):
    plan = 'step a = task "Look." using shots\nstep b = book(note: a) generate "Go."'
    look = attrs.evolve(ScriptedModel.calling(("shots", {"first": 0, "count": 1})), state={"signature": "s"})
    model = ScriptedModel([look, "Seen.", {"stay": {"nights": 0}}, {"stay": {"nights": 2}}])
    options = {"tools": [shots, book], "journal": tmp_path / "journal"}
    (waiting,) = pacc.run(plan, model=model, run_id="r", **options).waiting
    pacc.approve("r", waiting.call, journal=options["journal"])
    assert pacc.resume("r", model=ScriptedModel([]), **options).output == 2
