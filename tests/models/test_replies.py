"""What is sent, and how replies and tool calls are read."""

import copy
import re

import pytest

from pacc_runtime.errors import ModelError
from pacc_runtime.models.protocol import Model, ModelReply, ModelRequest
from support.model_server import USAGE, calls, completion, says


def tool(name):
    return {"name": name, "description": "Does it.", "parameters": {"type": "object", "properties": {}}}


def test_a_plain_request_holds_nothing_else_and_asks_for_the_models_own_name(server, model, portal):
    server.script("m", says("Hello."))
    request = ModelRequest(messages=[{"role": "user", "content": "Hi."}], model="another")
    assert isinstance(model, Model)
    assert portal.call(model.complete, request) == ModelReply(
        "Hello.", tokens=10, input_tokens=7, output_tokens=3
    )
    assert server.requests[0].body == {"model": "m", "messages": request.messages}


def test_a_temperature_of_zero_and_the_token_limit_are_sent(server, ask):
    server.script("m", says("Hello."))
    ask(temperature=0, max_tokens=5)
    assert server.requests[0].body.items() >= {"temperature": 0, "max_tokens": 5}.items()


PARTS = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "a"}, "b", {"text": "c"}, None]


@pytest.mark.parametrize(
    ("content", "text"),
    [(None, ""), (PARTS, "abc"), ("Zoë \ud83d", "Zoë \\ud83d"), ({"n": 1}, '{"n": 1}'), (" a\n", " a\n")],
)
def test_content(server, ask, content, text):
    server.script("m", completion({"content": content}))
    assert ask().text == text


@pytest.mark.parametrize(
    ("finish", "cut_off"),
    [(finish, True) for finish in ("length", "repetition", "unheard_of")]
    + [(finish, False) for finish in ("stop", "STOP", "eos", "end_turn", "", None)],
)
def test_cut_off(server, ask, finish, cut_off):
    server.script("m", says("Half a sen", finish))
    assert ask().cut_off is cut_off


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (USAGE, (10, 7, 0, 3)),
        ({"prompt_tokens": 2, "completion_tokens": 3, "total_tokens": None}, (5, 2, 0, 3)),
        ({"total_tokens": 9}, (9, 0, 0, 0)),
        (USAGE | {"total_tokens": 30}, (30, 7, 0, 23)),
        (USAGE | {"prompt_tokens_details": {"cached_tokens": 4}}, (10, 7, 4, 3)),
        (USAGE | {"prompt_tokens_details": None, "prompt_cache_hit_tokens": 4}, (10, 7, 4, 3)),
        ({"input_tokens": 5, "cache_read_input_tokens": 2, "output_tokens": 3}, (10, 7, 2, 3)),
    ],
)
def test_tokens(server, ask, usage, expected):
    server.script("m", completion({"content": "x"}, usage=usage))
    reply = ask()
    assert (reply.tokens, reply.input_tokens, reply.cached_tokens, reply.output_tokens) == expected
    assert reply.warnings == []


@pytest.mark.parametrize(
    "usage", [None, dict.fromkeys(USAGE, 0), {"total_tokens": "many"}, {"total_tokens": -1}]
)
def test_tokens_that_the_server_does_not_count_are_estimated(server, ask, usage):
    server.script("m", completion({"content": "x" * 40}, usage=usage))
    reply = ask(messages=[{"role": "user", "content": "y" * 400}])
    assert (reply.tokens, reply.input_tokens, reply.output_tokens) == (110, 100, 10)
    assert [warning["code"] for warning in reply.warnings] == ["tokens-estimated"]


@pytest.mark.parametrize(
    ("content", "read", "codes"),
    [
        ("The parties agree. " * 1100, 2051, ["prompt-cut"]),
        ("双方同意本合同的条款" * 1000, 2051, ["prompt-cut"]),
        ("The parties agree. " * 1100, 4400, []),
        ("हिन्दी किताबें " * 1000, 2000, []),
        ("The parties agree. " * 1100, 1, []),
        (("-" * 79 + "\n" + " " * 80) * 500, 1000, []),
        ([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "aB3/" * 9000}}], 85, []),
    ],
    ids=["cut", "cut-chinese", "whole", "whole-hindi", "placeholder", "long-tokens", "image"],
)
def test_a_prompt_that_the_server_cut_is_noticed(server, ask, content, read, codes):
    server.script("m", completion({"content": "x"}, usage={"prompt_tokens": read, "completion_tokens": 1}))
    warnings = ask(messages=[{"role": "user", "content": content}]).warnings
    assert [warning["code"] for warning in warnings] == codes


def test_tool_names_are_mapped_there_and_back(server, ask):
    names = ["spotify.play", "spotify_play", "spotify/play", "größe", "x" * 70, "x" * 71, ""]
    server.script("m", lambda request: calls(*((t["function"]["name"], {}) for t in request.body["tools"])))
    reply = ask(tools=[tool(name) for name in names])
    sent = [entry["function"]["name"] for entry in server.requests[0].body["tools"]]
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in sent)
    assert sent[1] == "spotify_play"
    assert [call["name"] for call in reply.tool_calls] == names


def test_a_tool_that_was_not_offered_keeps_its_name(server, ask):
    server.script("m", calls(("other.tool", {"n": 1})))
    assert ask(tools=[tool("a")]).tool_calls == [{"id": "id0", "name": "other.tool", "arguments": '{"n": 1}'}]


def test_earlier_calls_are_sent_in_a_form_that_servers_accept(server, ask):
    functions = [{"name": "a.b", "arguments": '{"n": 1}'}, {"name": "no such", "arguments": '{"n": '}]
    messages = [
        {"role": "assistant", "tool_calls": [{"id": str(n), "function": f} for n, f in enumerate(functions)]},
        {"role": "tool", "tool_call_id": "0", "name": "a.b", "content": "a.b ran"},
        {"role": "assistant", "content": "Done.", "tool_calls": []},
    ]
    before = copy.deepcopy(messages)
    server.script("m", says("Fine."))
    ask(messages=messages, tools=[tool("a.b")])
    made, result, last = server.requests[0].body["messages"]
    assert [call["function"] for call in made["tool_calls"]] == [
        {"name": "a_b", "arguments": '{"n": 1}'},
        {"name": "no_such", "arguments": "{}"},
    ]
    assert (result["name"], result["content"], "tool_calls" in last) == ("a_b", "a.b ran", False)
    assert messages == before


def test_missing_and_repeated_ids_are_filled_the_same_way_each_time(server, ask):
    written = [{"id": id, "function": {"name": "a"}} for id in (None, "", "same", "same")]
    server.script("m", completion({"tool_calls": written}))
    first, again = ([call["id"] for call in ask().tool_calls] for _ in range(2))
    assert first == again and len(set(first)) == 4 and all(first)

    earlier = [{"id": id, "function": {"name": "a", "arguments": "{}"}} for id in first]
    later = ask(messages=[{"role": "assistant", "tool_calls": earlier}]).tool_calls
    assert {call["id"] for call in later} & set(first) == {"same"}


@pytest.mark.parametrize(
    ("written", "arguments"), [({"n": 1}, '{"n": 1}'), ("", "{}"), (None, "{}"), ('{"n": ', '{"n": ')]
)
def test_arguments_are_text(server, ask, written, arguments):
    server.script("m", completion({"tool_calls": [{"function": {"name": "a", "arguments": written}}]}))
    assert ask().tool_calls[0]["arguments"] == arguments


def test_text_that_cannot_be_encoded_is_an_error(server, ask):
    with pytest.raises(ModelError, match="cannot be sent"):
        ask(messages=[{"role": "user", "content": "\udcff"}])
    assert server.requests == []


def test_attachments_of_any_name_go_back_where_they_came_from(server, ask):
    function = {"name": "a", "arguments": "{}", "seal": 1}
    call = {"id": "c", "type": "function", "function": function, "stamp": [2]}
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Wait."}]
    message = {"role": "assistant", "content": content, "tool_calls": [call], "musing": ""}
    server.script("m", completion(message | {"annotations": [], "absent": None, "broken": "\ud83d"}))
    state = ask(tools=[tool("a")]).state
    bare = {"id": "c", "function": {"name": "a", "arguments": "{}"}}
    ask(messages=[{"role": "assistant", "content": "Wait.", "tool_calls": [bare], "state": state}])
    assert server.requests[1].body["messages"] == [message | {"broken": "?"}]


def test_a_reply_that_the_server_broke_off_is_asked_for_again(server, ask):
    server.script("m", says("Half", "insufficient_system_resource"), says("Whole."), says("Half", "abort"))
    assert ask().text == "Whole."
    with pytest.raises(ModelError, match=r"broke off its reply.*abort"):
        ask()


def test_a_providers_bad_end_counts_where_a_router_says_stop(server, ask):
    reply = says("Half")
    reply.body["choices"][0]["native_finish_reason"] = "MAX_TOKENS"
    server.script("m", reply)
    assert ask().cut_off
