"""Degrading to what a server accepts, and remembering it."""

import json

import pytest

from pacc_runtime.errors import ModelError
from support.model_server import error, says

NO_SCHEMAS = "'response_format' of type 'json_schema' is not supported with this model."
NO_FORMATS = "Unrecognized request argument supplied: response_format"


def record(name):
    return {"type": "object", "properties": {name: {"type": "integer"}}}


def refusing(word, refusal):
    """A server that refuses any request in which the word occurs."""
    return lambda request: refusal if word in json.dumps(request.body) else says({"value": 1})


def formats(server):
    return [request.body.get("response_format", {}).get("type") for request in server.requests]


def test_the_server_gets_the_strict_schema_and_the_caller_the_original_shape(server, ask):
    server.script("m", says({"value": [{"n": None}, {"n": 2**70}]}))
    reply = ask(schema={"type": "array", "items": record("n")})
    sent = server.requests[0].body["response_format"]["json_schema"]
    assert (sent["strict"], sent["schema"]["required"]) == (True, ["value"])
    assert json.loads(reply.text) == [{}, {"n": 2**70}]


def test_a_lone_surrogate_stays_escaped_through_restoring(server, ask):
    server.script("m", says({"value": "\ud83d"}))
    assert ask(schema={"type": "string"}).text == '"\\ud83d"'


@pytest.mark.parametrize(
    ("word", "refusal", "expected"),
    [
        ("json_schema", error(400, NO_SCHEMAS), ["json_schema", "json_object", "json_object"]),
        ("json_schema", error(500, NO_SCHEMAS), ["json_schema", "json_object", "json_object"]),
        ("response_format", error(422, NO_FORMATS), ["json_schema", "json_object", None, None]),
    ],
)
def test_a_format_that_the_server_lacks_is_not_tried_again(server, ask, word, refusal, expected):
    server.script("m", refusing(word, refusal))
    ask(schema=record("a"))
    ask(schema=record("b"))
    assert formats(server) == expected


@pytest.mark.parametrize(
    "message",
    [
        "Invalid schema for response_format 'reply': In context=(), 'x' is not permitted.",
        "JSON schema conversion failed: Unrecognized schema",
        "Bad request.",
    ],
)
def test_one_odd_schema_does_not_spoil_the_others(server, ask, message):
    server.script("m", refusing("odd", error(400, message)))
    for name in ("odd", "plain", "odd"):
        ask(schema=record(name))
    assert formats(server) == ["json_schema", "json_object", "json_schema", "json_object"]


def test_a_format_that_has_worked_is_never_given_up_for_all(server, ask):
    server.script("m", refusing("odd", error(400, NO_SCHEMAS)))
    for name in ("a", "odd", "b"):
        ask(schema=record(name))
    assert formats(server) == ["json_schema", "json_schema", "json_object", "json_schema"]


def test_json_mode_is_not_forced_on_a_list(server, ask):
    server.script("m", refusing("json_schema", error(400, NO_SCHEMAS)))
    assert ask(schema={"type": "array"}).text == '{"value": 1}'
    assert formats(server) == ["json_schema", None]


def test_a_request_that_fails_in_every_form_teaches_nothing(server, ask):
    server.script("m", *[error(400, NO_SCHEMAS)] * 3, says({}))
    with pytest.raises(ModelError, match="rejected the request"):
        ask(schema=record("a"))
    ask(schema=record("a"))
    assert formats(server) == ["json_schema", "json_object", None, "json_schema"]


def test_a_busy_server_costs_no_constraint(server, ask):
    server.script("m", error(500), error(429), says({}))
    ask(schema=record("a"))
    assert formats(server) == ["json_schema"] * 3


def test_a_reasoning_models_options_are_learnt_once(server, ask):
    def reasoning_model(request):
        if "max_tokens" in request.body:
            return error(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")
        if request.body.get("temperature", 1) != 1:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return says({})

    server.script("m", reasoning_model)
    for temperature in (0, 0, 1):
        ask(max_tokens=9, temperature=temperature, schema=record("a"))
    assert formats(server) == ["json_schema"] * 5
    last = [(r.body["max_completion_tokens"], r.body.get("temperature")) for r in server.requests[2:]]
    assert last == [(9, None), (9, None), (9, 1)]


def test_the_token_limit_is_never_dropped(server, ask):
    server.script("m", refusing("tokens", error(400, "max_tokens or max_completion_tokens is too large.")))
    with pytest.raises(ModelError, match="too large"):
        ask(max_tokens=10**9)
    assert len(server.requests) == 2


def test_an_impossible_temperature_is_reported(server, ask):
    server.script("m", refusing("temperature", error(400, "temperature must be at most 2.")))
    with pytest.raises(ModelError, match="at most 2"):
        ask(temperature=7)


def test_refused_tool_parameters_are_simplified(server, ask):
    parameters = {"type": "object", "properties": {"id": {"type": "string", "pattern": r"\w+"}}}
    server.script("m", refusing("pattern", error(400, "Pattern must start with '^' and end with '$'")))
    for _ in range(2):
        ask(tools=[{"name": "find", "description": "Finds.", "parameters": parameters}])
    sent = [request.body["tools"][0]["function"]["parameters"] for request in server.requests]
    assert sent[0] == parameters
    assert [each["properties"] for each in sent[1:]] == [{"id": {"type": "string"}}] * 2


def test_only_the_tool_that_the_server_names_gives_up_its_schema(server, ask):
    def tool(name):
        return {
            "name": name,
            "parameters": {"properties": {f"{name}_id": {"type": "string", "pattern": "a"}}},
        }

    def picky(request):
        is_odd = "odd_id" in request.body["tools"][1]["function"]["parameters"]["properties"]
        return error(400, "Invalid schema for function 'odd'.") if is_odd else says("Fine.")

    server.script("m", picky)
    ask(tools=[tool("plain"), tool("odd")])
    plain, odd = (each["function"] for each in server.requests[-1].body["tools"])
    assert plain["parameters"]["properties"] == tool("plain")["parameters"]["properties"]
    assert "odd_id" in odd["description"]


def test_a_schema_that_overflows_the_context_is_left_out_of_that_request_alone(server, ask):
    server.script("m", error(400, "This model's maximum context length is 4096 tokens."), says({}))
    for _ in range(2):
        ask(schema=record("a"))
    assert formats(server) == ["json_schema", "json_object", "json_schema"]


def test_a_refused_keyword_does_not_turn_off_schemas(server, ask):
    server.script("m", refusing("odd", error(400, "response_format: 'anyOf' is not supported")))
    for name in ("odd", "plain"):
        ask(schema=record(name))
    assert formats(server)[-1] == "json_schema"


def test_an_error_that_repeats_the_request_does_not_cost_the_system_role(server, ask):
    server.script("m", error(400, "Bad input: [{'role': 'system', 'content': 'Hi.'}]"), says({}))
    ask(messages=[{"role": "system", "content": "Hi."}], schema=record("a"))
    assert server.requests[-1].body["messages"][0]["role"] == "system"


def test_system_messages_join_the_users_where_there_is_no_such_role(server, ask):
    server.script("m", refusing("system", error(500, "Conversation roles must alternate user/assistant")))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi."}]
    for _ in range(2):
        ask(messages=messages, schema=record("a"))
    assert server.requests[-1].body["messages"] == [{"role": "user", "content": "Be brief.\n\nHi."}]
    assert formats(server) == ["json_schema"] * 3
