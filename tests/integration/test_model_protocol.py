"""The adapter against a real server. The model is tiny, so these check the form of its replies."""

import json

import anyio
import jsonschema_rs
import pytest

import pacc
from pacc.events import TextDelta, with_text
from pacc_runtime.errors import ModelError
from pacc_runtime.models.openai_model import OpenAIModel
from pacc_runtime.models.protocol import ModelRequest

SHORT = {"type": "string", "maxLength": 12}
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}


def record(optional=(), **properties):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture
def ask(local_model):
    model = OpenAIModel(local_model.name, base_url=local_model.base_url, api_key="")

    def ask(*messages, max_tokens=60, **options):
        request = ModelRequest(messages=list(messages), temperature=0, max_tokens=max_tokens, **options)
        return anyio.run(model.complete, request)

    return ask


def test_plain_text(ask):
    reply = ask(user("What is the capital of France? Answer in one word."))
    assert "Paris" in reply.text
    assert reply.tokens > 0 and not reply.cut_off


# The prompts show no schema, so only the server's constraint can give these shapes.
CONSTRAINED = {
    "object": ("Ann is 7.", record(name=SHORT, age=DIGIT)),
    "enum": ("Is snow hot or cold?", {"enum": ["hot", "cold"]}),
    "list": ("Name two fruits.", {"type": "array", "items": SHORT, "minItems": 2, "maxItems": 2}),
    "optional": ("Ann has no pet.", record(["pet", "age"], name=SHORT, pet=SHORT, age=DIGIT)),
    "big-integer": ("The id?", record(id={"const": 2**53 + 1})),
    "ref-property": (
        "Refer to a.",
        record(x=record(**{"$ref": {"enum": ["a"]}}), y={"const": {"$ref": "b"}}),
    ),
    "digit-pattern": ("Pick a year.", record(year={"type": "string", "pattern": r"^\d{4}$"})),
    "tuple": (
        "Go.",
        {"type": "array", "prefixItems": [{"const": "a"}, DIGIT], "items": False, "minItems": 2},
    ),
    "definitions": ("Ann is 7.", record(who={"$ref": "#/$defs/p"}) | {"$defs": {"p": record(age=DIGIT)}}),
}


@pytest.mark.parametrize(("prompt", "schema"), CONSTRAINED.values(), ids=CONSTRAINED)
def test_constrained_output_fits_the_original_schema(ask, prompt, schema):
    reply = ask(user(prompt), schema=schema)
    jsonschema_rs.validate(schema, json.loads(reply.text))


def test_a_pattern_that_the_server_refuses_costs_no_other_constraint(ask):
    schema = record(zzyzx={"type": "string", "pattern": r"\w+(?!x)", "maxLength": 5})
    assert list(json.loads(ask(user("Say hi."), schema=schema).text)) == ["zzyzx"]


@pytest.mark.parametrize("schema", [None, record(story={"type": "string"})], ids=["text", "constrained"])
def test_a_reply_that_runs_out_of_room_is_cut_off(ask, schema):
    assert ask(user("Tell a long story."), schema=schema, max_tokens=3).cut_off


def test_a_context_overflow_is_named(ask):
    with pytest.raises(ModelError, match="too long for the context window"):
        ask(user("word " * 5000))


CITIES = {"plain": {"type": "string"}, "refused-pattern": {"type": "string", "pattern": r"\D+"}}


@pytest.mark.parametrize("city", CITIES.values(), ids=CITIES)
def test_a_tool_is_called_under_its_own_name(ask, city):
    tools = [{"name": "weather.get", "description": "Get a city's weather.", "parameters": record(city=city)}]
    # A model this small calls a tool only once it has seen it done.
    earlier = {"id": "c1", "function": {"name": "weather.get", "arguments": '{"city": "Rome"}'}}
    reply = ask(
        user("Weather in Rome?"),
        {"role": "assistant", "content": None, "tool_calls": [earlier]},
        {"role": "tool", "tool_call_id": "c1", "content": "Sun."},
        user("Weather in Oslo?"),
        tools=tools,
    )
    (call,) = reply.tool_calls
    assert (call["name"], json.loads(call["arguments"])) == ("weather.get", {"city": "Oslo"})


def test_text_streams_to_an_observer(local_model):
    model = OpenAIModel(local_model.name, base_url=local_model.base_url, api_key="")
    plan, seen = 'step a = generate "Name three colours." max_tokens 100 temperature 0', []
    result = pacc.run(plan, model=model, on_event=with_text(seen.append))
    pieces = [event.text for event in seen if isinstance(event, TextDelta) and event.attempt == 1]
    assert len(pieces) > 1 and "".join(pieces).strip() == result.output
    used = result.usage.models[local_model.name]
    assert used.input_tokens > 0 and used.output_tokens >= len(pieces)
