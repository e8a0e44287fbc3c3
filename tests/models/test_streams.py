"""A streamed reply equals the whole one, and one that breaks off is never taken for it."""

import json

import pytest

from pacc_runtime.errors import ModelError
from pacc_runtime.models.openai_model import OpenAIModel
from pacc_runtime.models.protocol import StreamedRequest
from support.model_server import USAGE, Reply, completion, error, says

MESSAGES = [{"role": "user", "content": "Hi."}]


class Screen(list):
    write = list.append
    restart = list.clear


def events(*items, end="data: [DONE]\n\n"):
    text = ": keep-alive\n\n" + "".join(f"data: {json.dumps(item)}\n\n" for item in items) + end
    return Reply(text, headers={"Content-Type": "text/event-stream"})


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": {"role": "assistant", **fields}, "finish_reason": finish}]}


def call(arguments, name=None, **fields):
    return {**fields, "function": {"arguments": arguments, **({"name": name} if name else {})}}


@pytest.fixture
def stream(model, portal):
    def stream(model=model):
        screen = Screen()
        reply = portal.call(model.complete, StreamedRequest(messages=MESSAGES, stream=screen))
        return reply, "".join(screen)

    return stream


SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
TWO = [call('{"n": 1}', "f", id="a"), call('{"n": 2}', "g", id="b")]
THOUGHT = {"type": "reasoning.text", "index": 0, "format": "x"}
SAME = {
    "text": ([delta(content="a\u2028"), delta("stop", content="b")], {"content": "a\u2028b"}, "stop"),
    "cut-off": ([delta(content="a"), delta("length")], {"content": "a"}, "length"),
    "no-finish-reason": ([delta(content="a")], {"content": "a"}, None),
    "interleaved-calls": (
        [
            delta(tool_calls=[call('{"n"', "f", id="a", index=0), call("", "g", id="b", index=1)]),
            delta(tool_calls=[call('{"n": 2}', index=1), call(": 1}", "f", id="a", index=0)]),
        ],
        {"tool_calls": TWO},
        None,
    ),
    "calls-with-no-index": (
        [delta(tool_calls=[TWO[0] | SIGNED]), delta("stop", tool_calls=[TWO[1]])],
        {"tool_calls": [TWO[0] | SIGNED, TWO[1]]},
        "stop",
    ),
    "calls-with-one-index": ([delta(tool_calls=[c | {"index": 0}]) for c in TWO], {"tool_calls": TWO}, None),
    "reasoning": (
        [
            delta(reasoning_content="h", reasoning_details=[THOUGHT | {"text": "h"}]),
            delta(reasoning_content="m", reasoning_details=[THOUGHT | {"text": "m", "signature": "s"}]),
            delta("tool_calls", reasoning_content=None, tool_calls=TWO),
        ],
        {
            "reasoning_content": "hm",
            "reasoning_details": [THOUGHT | {"text": "hm", "signature": "s"}],
            "tool_calls": TWO,
        },
        "tool_calls",
    ),
}


@pytest.mark.parametrize(("chunks", "message", "finish"), SAME.values(), ids=SAME)
def test_a_streamed_reply_equals_the_whole_one(server, ask, stream, chunks, message, finish):
    server.script("m", completion(message, finish), events(*chunks, {"choices": [], "usage": USAGE}))
    whole = ask()
    assert stream() == (whole, whole.text)
    plain, streamed = (request.body for request in server.requests)
    assert "stream" not in plain
    assert streamed == plain | {"stream": True, "stream_options": {"include_usage": True}}


BROKEN = {
    "stops": events(delta(content="Hal"), end=""),
    "stops-in-an-event": events(delta(content="Hal"), end='data: {"choi\n\n'),
    "done-in-the-text": events(delta(content="\ndata: [DONE]"), end=""),
    "error": events(delta(content="Hal"), {"error": {"message": "Overloaded."}}),
}


@pytest.mark.parametrize("broken", BROKEN.values(), ids=BROKEN)
def test_a_broken_stream_starts_over_or_fails(server, stream, broken):
    server.script("m", broken, events(delta("stop", content="Whole.")), broken)
    reply, shown = stream()
    assert (reply.text, shown) == ("Whole.", "Whole.")
    with pytest.raises(ModelError, match="after 3 attempts"):
        stream()


def test_a_server_that_does_not_stream_still_answers(server, stream):
    server.script("m", says("Ignored it."), error(400, "Unknown field: stream_options"), says("Refused it."))
    assert [stream()[0].text for _ in range(2)] == ["Ignored it.", "Refused it."]
    assert "stream" not in server.requests[-1].body


def test_the_responses_api_streams(server, ask, stream, monkeypatch):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "ab"}]}
    response = {"status": "completed", "output": [message], "usage": {"input_tokens": 7, "output_tokens": 3}}
    pieces = [{"type": "response.output_text.delta", "delta": text} for text in "ab"]
    whole = events(*pieces, {"type": "response.completed", "response": response}, end="")
    replies = iter([Reply(response), events(pieces[0]), whole])
    monkeypatch.setattr(server, "answer", lambda request: next(replies))
    model = OpenAIModel("m", base_url=server.url, api="responses")
    assert (ask(model), "ab") == stream(model)
