"""What a run tells of its models' replies: their text as it comes, their tokens and their warnings."""

import pytest

import pacc
from pacc import ModelReply, ModelUsage
from pacc.events import CallEnded, TextDelta, with_text
from pacc.telemetry import combine
from pacc.testing import ScriptedModel

ONE = 'step a = generate "Hi."'
LOOP = 'step all = for n in [1, 2, 3] { step a = generate "Hi." context n }'


def deltas(model):
    seen = []
    pacc.run(ONE, model=model, on_event=with_text(seen.append))
    return [(event.attempt, event.text) for event in seen if isinstance(event, TextDelta)]


class Writer:
    """Streams these pieces, starting over at None."""

    def __init__(self, *pieces):
        self.pieces = pieces

    async def complete(self, request):
        for piece in self.pieces:
            request.stream.restart() if piece is None else request.stream.write(piece)
        return ModelReply("ab")


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["a", "b"], [(1, "a"), (1, "b")]),
        ([], [(1, "ab")]),
        ([None, "a"], [(1, "a"), (1, "b")]),
        (["x", None, "ab"], [(1, "x"), (2, ""), (2, "ab")]),
        (["x"], [(1, "x"), (2, ""), (2, "ab")]),
    ],
)
def test_the_last_attempts_deltas_add_up_to_the_reply(pieces, expected):
    assert deltas(Writer(*pieces)) == expected


def test_only_an_observer_that_asks_gets_text():
    model, plain, reader = ScriptedModel(lambda _: "Hello there."), [], []
    pacc.run(ONE, model=model, on_event=combine(plain.append, plain.append))
    pacc.run(ONE, model=model, on_event=combine(plain.append, with_text(reader.append)))
    assert [request.stream is not None for request in model.requests] == [False, True]
    assert not any(isinstance(event, TextDelta) for event in plain)
    told = [event for event in reader if isinstance(event, TextDelta | CallEnded)]
    assert [getattr(event, "text", None) for event in told] == ["Hello ", "there.", None]


def test_usage_by_model_is_the_same_on_replay(tmp_path):
    small = ScriptedModel(lambda _: ModelReply("x", input_tokens=7, cached_tokens=2, output_tokens=3))
    small.name = "small"
    models, journal = {"big": ScriptedModel([ModelReply("y", tokens=5)])}, tmp_path / "runs.db"
    plan = LOOP + '\nstep b = generate "Hi." model "big"'
    result = pacc.run(plan, model=small, models=models, journal=journal, on_event=with_text(lambda _: None))
    assert result.usage == pacc.Usage(0, 4, 35)
    assert result.usage.models == {
        "big": ModelUsage(calls=1, tokens=5),
        "small": ModelUsage(calls=3, tokens=30, input_tokens=21, cached_tokens=6, output_tokens=9),
    }
    assert result.to_dict()["usage"]["models"]["small"]["cached_tokens"] == 6
    assert pacc.replay(result.run_id, journal=journal).to_dict() == result.to_dict()


def warning(code, text="x"):
    return ModelReply(text, tokens=1, warnings=[{"code": code, "message": "Look."}])


def test_a_loop_warns_once_at_its_first_item():
    (fault,) = pacc.run(LOOP, model=ScriptedModel(lambda _: warning("odd"))).warnings
    assert (fault.code, fault.step, fault.path, fault.line) == ("odd", "all", "all[0].a", 1)
    assert fault.message == "Look. (3 replies had this warning.)"


def test_a_planners_reply_warns_too():
    model = ScriptedModel(
        lambda _: warning("odd", '{"steps": [{"id": "a", "tool": "add", "args": {"a": 1, "b": 2}}]}')
    )
    result = pacc.Agent(model=model, tools=["math"]).run("Add.")
    assert [fault.step for fault in result.warnings if fault.code == "odd"] == [None]


@pytest.mark.parametrize("reply", [warning("tokens-estimated"), ModelReply("x")])
def test_an_estimate_is_warned_of_only_under_a_token_budget(reply):
    model = ScriptedModel(lambda _: reply)
    free = pacc.run(LOOP, model=model)
    assert (free.warnings, free.usage.tokens) == ((), 3 * reply.tokens)
    bounded = pacc.run(LOOP + '\nstep b = generate "Hi." context all', model=model, max_tokens=2)
    assert [fault.code for fault in (*bounded.warnings, *bounded.errors)] == ["tokens-estimated", "budget"]


def test_a_malformed_warning_is_named():
    (error,) = pacc.run(ONE, model=ScriptedModel([ModelReply("x", warnings=["Look."])])).errors
    assert "needs a `code` and a `message`" in error.message
