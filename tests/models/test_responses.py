"""The Responses API, against a mock with the fields and items of the SDK's types.

Sources: `openai.types.responses`, and OpenAI's refusals as quoted in https://github.com/aaif-goose/goose/issues/2564.
"""

import json

import pytest

import pacc
from pacc_runtime.errors import ModelError
from pacc_runtime.models.openai_model import OpenAIModel
from support.model_server import Reply, error, says

NO_TOOLS_HERE = error(
    400,
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    param="reasoning_effort",
)
ONLY_RESPONSES = error(404, "This model is only supported in v1/responses and not in v1/chat/completions.")
TOOLS = [{"name": "shop.find", "description": "Finds.", "parameters": {"type": "object", "properties": {}}}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"}
CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": "lookup",
    "arguments": '{"order": 7}',
}
FIELDS = {
    "model",
    "input",
    "store",
    "include",
    "tools",
    "text",
    "reasoning",
    "temperature",
    "max_output_tokens",
}
USAGE = {
    "input_tokens": 20,
    "input_tokens_details": {"cached_tokens": 8},
    "output_tokens": 5,
    "total_tokens": 25,
}


def message(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": content,
        **more,
    }


def responds(*output, **more):
    def reply(request):
        if request.path != "/v1/responses":
            return ONLY_RESPONSES
        if unknown := request.body.keys() - FIELDS:
            return error(400, f"Unknown parameter: {unknown}.")
        return Reply({"status": "completed", "error": None, "output": output, "usage": USAGE, **more})

    return reply


@pytest.fixture
def model(server):
    server.paths.add("/v1/responses")
    return OpenAIModel("m", base_url=server.url, api="responses", reasoning_effort="low", retries=0)


@pacc.tool(effect="read")
def lookup(order: int) -> str:
    """The state of an order."""
    return "shipped"


def test_a_task_hands_its_reasoning_back(server, model, tmp_path):
    aside = message("Looking.", phase="commentary")
    server.script(
        "m", responds(REASONING, aside, CALL), responds(aside, message("Sent.", phase="final_answer"))
    )
    plan = 'step answer = task "Where is order 7?" using lookup'
    assert pacc.run(plan, tools=[lookup], model=model, journal=tmp_path / "runs.db").output == "Sent."

    body = server.requests[1].body
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["reasoning"] == {"effort": "low"}
    assert {"type": "function", "name": "lookup", "strict": False}.items() <= body["tools"][0].items()
    *_, reasoning, said, call, result = body["input"]
    assert (reasoning, said, call | {"arguments": CALL["arguments"]}) == (REASONING, aside, CALL)
    assert json.loads(call["arguments"]) == {"order": 7}
    assert (result["type"], result["call_id"]) == ("function_call_output", "call_1")
    assert "shipped" in result["output"]


def test_a_schema_a_limit_and_the_counts(server, ask):
    server.script("m", responds(message('{"n": 3}')))
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    reply = ask(schema=schema, max_tokens=50)
    assert (json.loads(reply.text), reply.tokens, reply.state) == ({"n": 3}, 25, None)
    assert (reply.input_tokens, reply.cached_tokens, reply.output_tokens) == (20, 8, 5)
    body = server.requests[0].body
    assert body["max_output_tokens"] == 50
    assert body["text"]["format"].keys() == {"type", "name", "strict", "schema"}


def test_refused_options_are_given_up_as_in_chat(server, ask):
    server.script(
        "m",
        error(400, "Unsupported parameter: 'temperature' is not supported with this model."),
        error(400, "Encrypted content is not supported with this model.", param="include"),
        responds(message("Hi.")),
    )
    assert [ask(temperature=0.5).text, ask(temperature=0.5).text] == ["Hi.", "Hi."]
    assert [len(request.body.keys() & {"temperature", "include"}) for request in server.requests] == [
        2,
        1,
        0,
        0,
    ]


def test_media_parts(server, ask):
    server.script("m", responds(message("A cat.")))
    image, pdf = (
        "data:image/png;base64,AA==",
        {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AA=="},
    )
    parts = [
        {"type": "text", "text": "What?"},
        {"type": "image_url", "image_url": {"url": image}},
        {"type": "file", "file": pdf},
    ]
    ask(messages=[{"role": "user", "content": parts}])
    assert server.requests[0].body["input"][0]["content"] == [
        {"type": "input_text", "text": "What?"},
        {"type": "input_image", "image_url": image, "detail": "auto"},
        {"type": "input_file", **pdf},
    ]


@pytest.mark.parametrize("reason", ["max_output_tokens", "reasoning_deadline_exceeded", None])
def test_an_incomplete_reply_is_cut_off(server, ask, reason):
    server.script("m", responds(REASONING, status="incomplete", incomplete_details={"reason": reason}))
    reply = ask()
    assert (reply.cut_off, reply.state) == (True, None)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (
            responds(message("") | {"content": [{"type": "refusal", "refusal": "Not that."}]}),
            "refused: Not that",
        ),
        (responds(status="incomplete", incomplete_details={"reason": "content_filter"}), "content filter"),
        (responds(status="failed", error={"code": "server_error", "message": "It broke."}), "It broke"),
        (says("A chat completion."), "no Responses API"),
        (Reply({"detail": "Not Found"}, 404), "no Responses API"),
    ],
)
def test_replies_that_are_no_answer(server, ask, reply, words):
    server.script("m", reply)
    with pytest.raises(ModelError, match=words):
        ask()


def test_a_reply_that_the_server_failed_is_asked_for_again(server, ask):
    failed = responds(status="failed", error={"code": "server_error", "message": "It broke."})
    server.script("m", failed, responds(message("Hi.")))
    assert ask(OpenAIModel("m", base_url=f"{server.url}/responses")).text == "Hi."


def test_a_reply_that_fills_the_limit_is_cut_off_whatever_its_status(server, ask):
    server.script("m", responds(message("One, two,")))
    assert [ask(max_tokens=limit).cut_off for limit in (5, 6)] == [True, False]


def later_turn(reply):
    said = {"role": "assistant", "content": reply.text, "state": reply.state}
    return [{"role": "user", "content": "Hi."}, said, {"role": "user", "content": "And?"}]


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_reasoning_reaches_no_other_model(server, ask, api):
    server.script("m", responds(REASONING, message("Hi.")))
    server.script("other", responds(message("Yes.")) if api == "responses" else says("Yes."))
    assert ask(OpenAIModel("other", base_url=server.url, api=api), messages=later_turn(ask())).text == "Yes."
    assert "c2VhbGVk" not in json.dumps(server.requests[1].body)


def test_reasoning_that_the_server_cannot_read_is_left_out(server, ask):
    unreadable = error(400, "The encrypted content could not be verified.", code="invalid_encrypted_content")
    server.script("m", responds(REASONING, message("Hi.")), unreadable, responds(message("Yes.")))
    assert ask(messages=later_turn(ask())).text == "Yes."
    assert [REASONING in request.body["input"] for request in server.requests] == [False, True, False]


@pytest.mark.parametrize("refusal", [NO_TOOLS_HERE, ONLY_RESPONSES])
def test_it_is_used_unasked_once_the_server_says_so(server, ask, refusal):
    server.script("m", refusal, responds(CALL | {"name": "shop_find"}))
    model = OpenAIModel("m", base_url=server.url)
    assert [ask(model, tools=TOOLS).tool_calls[0]["name"] for _ in range(2)] == ["shop.find"] * 2
    assert [request.path for request in server.requests] == ["/v1/chat/completions", *["/v1/responses"] * 2]


@pytest.mark.parametrize(
    ("options", "probes"), [({}, 1), ({"api": "chat"}, 0), ({"reasoning_effort": "high"}, 1)]
)
def test_without_that_path_tools_go_without_reasoning(server, ask, options, probes):
    def chat(request):
        is_refused = "tools" in request.body and request.body.get("reasoning_effort") != "none"
        return NO_TOOLS_HERE if is_refused else says("Hi.")

    server.paths.remove("/v1/responses")
    server.script("m", chat)
    model = OpenAIModel("m", base_url=server.url, **options)
    replies = [ask(model, tools=TOOLS), ask(model, tools=TOOLS), ask(model)]
    assert len(server.requests) == 4 + probes
    assert server.requests[-1].body.get("reasoning_effort") == options.get("reasoning_effort")
    assert bool(replies[0].warnings) == ("reasoning_effort" in options)


def test_a_model_that_needs_a_missing_path_says_so(server, ask):
    server.paths.remove("/v1/responses")
    server.script("m", ONLY_RESPONSES)
    with pytest.raises(ModelError, match=r"no Responses API.*only supported in v1/responses"):
        ask(OpenAIModel("m", base_url=server.url))
