"""The same plan against a mock of each vendor's server. No hosted server was called: each mock cites its source.

A mock is given the request's body, and the reply that a faultless server would send. It refuses the one or alters
the other.
"""

import json

import pytest

import pacc
from support.model_server import ModelServer, Reply, calls, error, says

PLAN = """
step greeting = generate "Greet the customer."
step rated = rate() generate "Rate the order."
step noted = note() generate "Note the order."
step answer = task "Where is order 7?" using lookup
output {greeting: greeting, rated: rated, noted: noted, answer: answer}
"""
TASK = 'step answer = task "Where is order 7?" using lookup'


def declared(name, **properties):
    """A tool that gives back its arguments."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}

    def echo(**arguments):
        return arguments

    return pacc.tool(echo, name=name, effect="read", input_schema=schema)


TOOLS = [
    declared("rate", stars={"type": "integer", "minimum": 1, "maximum": 5}),
    # An open object has no strict form.
    declared("note", facts={"type": "object"}),
    declared("lookup", orders={"type": "array"}),
]


def faultless(request):
    if "tools" in request.body:
        return says("Shipped.") if turns(request.body) else calls(("lookup", {"orders": [7]}))
    if "Rate the order." in request.prompt:
        return says({"stars": 4})
    return says({"facts": {"late": False}} if "Note the order." in request.prompt else "Hello.")


def turns(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def choice(reply):
    return reply.body["choices"][0]


def response_format(body):
    return body.get("response_format", {})


def has_bare_array(value):
    if isinstance(value, dict):
        return (value.get("type") == "array" and "items" not in value) or has_bare_array(list(value.values()))
    return isinstance(value, list) and any(map(has_bare_array, value))


def openai(body, reply):
    # https://github.com/BerriAI/litellm/pull/34569
    if "tools" in body and body.get("reasoning_effort") != "none":
        return error(
            400,
            "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            param="reasoning_effort",
        )
    return azure(body, reply)


def azure(body, reply):
    # https://github.com/cgoinglove/better-chatbot/issues/197
    if len(body.get("tools", ())) > 128:
        return error(400, "Invalid 'tools': array too long. Expected an array with maximum length 128.")
    # https://github.com/razorpay/razorpay-mcp-server/issues/43
    for function in (tool["function"] for tool in body.get("tools", ())):
        if has_bare_array(function["parameters"]):
            return error(
                400, f"Invalid schema for function '{function['name']}': array schema missing items."
            )
    reply.body["usage"] = reply.body["usage"] | {"prompt_tokens_details": {"cached_tokens": 2}}
    return reply


def anthropic(body, reply):
    # Anthropic does not document these refusals. They are as users of its compatible endpoint have recorded them;
    # the endpoint is described at https://anthropic.mintlify.app/en/api/openai-sdk
    if wanted := response_format(body):
        if wanted["type"] != "json_schema":
            return error(400, "response_format.type: Input should be 'json_schema'")
        if not wanted["json_schema"]["strict"]:
            return error(400, "response_format.json_schema.strict: Input should be True")
        if "minimum" in json.dumps(wanted):
            return error(400, "For 'integer' type, properties maximum, minimum are not supported")
    return reply


def gemini(body, reply):
    # https://ai.google.dev/gemini-api/docs/thought-signatures
    signature = {"google": {"thought_signature": "c2ln"}}
    if any(turn["tool_calls"][0].get("extra_content") != signature for turn in turns(body)):
        return Reply(
            [{"error": {"code": 400, "message": "Function call is missing a thought_signature."}}], 400
        )
    for call in choice(reply)["message"].get("tool_calls", ()):
        call["extra_content"] = signature
    return reply


def deepseek(body, reply):
    # https://api-docs.deepseek.com/guides/thinking_mode  https://api-docs.deepseek.com/api/create-chat-completion
    if response_format(body).get("type") == "json_schema":
        return error(400, "This response_format type is unavailable now")
    if any(turn.get("reasoning_content") != "Look it up." for turn in turns(body)):
        return error(400, "The `reasoning_content` in the thinking mode must be passed back.")
    choice(reply)["message"]["reasoning_content"] = "Look it up."
    reply.body["usage"] = reply.body["usage"] | {"prompt_cache_hit_tokens": 2}
    return reply


def openrouter(body, reply):
    # https://github.com/microsoft/agent-framework/issues/2947
    details = [{"type": "reasoning.encrypted", "data": "c2ln"}]
    if any(turn.get("reasoning_details") != details for turn in turns(body)):
        cause = "Gemini models require OpenRouter reasoning details to be preserved in each request."
        return error(400, "Provider returned error", code=400, metadata={"raw": cause})
    choice(reply)["message"]["reasoning_details"] = details
    choice(reply)["native_finish_reason"] = "STOP"
    return reply


def ollama(body, reply):
    # Of a prompt that overflows the context, it reads half a context. https://github.com/ollama/ollama/issues/17427
    length = len(json.dumps(body["messages"])) // 4
    reply.body["usage"] = {"prompt_tokens": length if length <= 4096 else 2050, "completion_tokens": 3}
    return reply


def vllm(body, reply):
    # With Gemma's chat template. https://github.com/vllm-project/vllm/pull/2964
    if any(message["role"] == "system" for message in body["messages"]):
        return Reply({"object": "error", "message": "System role not supported", "code": 400}, 400)
    return reply


def llama_cpp(body, reply):
    # https://github.com/ggml-org/llama.cpp/issues/15377
    if "image_url" in json.dumps(body):
        return error(
            500, "image input is not supported - hint: if this is unexpected, you may need the mmproj"
        )
    return reply


def cerebras(body, reply):
    # It refuses reasoning that is handed back. https://github.com/Kilo-Org/kilocode/issues/10375
    if any("reasoning_content" in turn for turn in turns(body)):
        return error(400, "messages.2.assistant.reasoning_content: property is unsupported")
    choice(reply)["message"]["reasoning_content"] = "Look it up."
    return reply


def serve(server, vendor):
    server.script("m", lambda request: vendor(request.body, faultless(request)))


@pytest.mark.parametrize(
    "vendor", [openai, azure, anthropic, gemini, deepseek, openrouter, ollama, vllm, llama_cpp, cerebras]
)
def test_generate_typed_generate_and_task(server, model, vendor):
    serve(server, vendor)
    result = pacc.run(PLAN, tools=TOOLS, model=model)
    assert (result.status, list(result.errors), list(result.warnings)) == ("completed", [], [])
    assert result.output == {
        "greeting": "Hello.",
        "rated": {"stars": 4},
        "noted": {"facts": {"late": False}},
        "answer": "Shipped.",
    }
    assert not any(
        "state" in message for request in server.requests for message in request.body.get("messages", ())
    )


def stop_after_the_first_turn(server, vendor, journal):
    server.script("m", lambda request: vendor(request.body, faultless(request)), error(402))
    first = pacc.run(TASK, tools=TOOLS, model="m", base_url=server.url, journal=journal, run_id="r")
    assert first.status != "completed"


@pytest.mark.parametrize("vendor", [gemini, deepseek, openrouter])
def test_state_outlasts_a_resume(server, vendor, tmp_path):
    stop_after_the_first_turn(server, vendor, tmp_path / "runs.db")
    serve(server, vendor)
    result = pacc.resume("r", tools=TOOLS, journal=tmp_path / "runs.db", retry_failed=True)
    assert (result.output, len(server.requests)) == ("Shipped.", 3)


def test_a_resume_on_another_server_sends_it_no_state(server, tmp_path):
    stop_after_the_first_turn(server, gemini, tmp_path / "runs.db")
    with ModelServer() as other:
        other.script("m", faultless)
        model = pacc.OpenAIModel("m", base_url=other.url)
        result = pacc.resume("r", tools=TOOLS, model=model, journal=tmp_path / "runs.db", retry_failed=True)
    assert result.output == "Shipped."
    assert "c2ln" not in json.dumps(other.requests[0].body)


def test_anthropic_still_enforces_the_shape_of_a_schema_after_refusing_others(server, ask):
    serve(server, anthropic)
    for tool in (TOOLS[1], TOOLS[0]):
        ask(schema=tool.spec.input_schema)
    sent = response_format(server.requests[-1].body)["json_schema"]
    assert (sent["strict"], sent["schema"]["properties"]) == (True, {"stars": {"type": "integer"}})


def test_a_run_warns_of_a_prompt_that_ollama_cut(server, model):
    serve(server, ollama)
    plan = 'input text: string\nstep gist = generate "Summarise." context text'
    result = pacc.run(plan, inputs={"text": "The parties agree. " * 2000}, model=model)
    assert [warning.code for warning in result.warnings] == ["prompt-cut"]


def test_too_many_tools_are_named_as_the_cause(server, ask):
    serve(server, azure)
    with pytest.raises(pacc.ModelError, match=r"name fewer in the task's `using`.*128"):
        ask(tools=[{"name": f"tool{number}"} for number in range(129)])
    assert len(server.requests) == 1


def test_an_image_for_a_model_that_reads_none_is_named_as_the_cause(server, ask):
    serve(server, llama_cpp)
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    with pytest.raises(pacc.ModelError, match="did not take an image"):
        ask(messages=[{"role": "user", "content": [image]}], schema={"type": "integer"})
    assert len(server.requests) == 1


def test_openrouter_passes_on_its_providers_reason(server, ask):
    serve(server, openrouter)
    with pytest.raises(pacc.ModelError, match="reasoning details to be preserved"):
        ask(messages=[{"role": "assistant", "content": "Hm."}])
