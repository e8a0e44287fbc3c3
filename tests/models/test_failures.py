"""What is retried, and what the user is told."""

import socket
import time
import traceback
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from pacc_runtime.errors import ModelError
from pacc_runtime.models import openai_model, pace
from pacc_runtime.models.openai_model import OpenAIModel
from support.model_server import DROP, HANG, ModelServer, Reply, completion, error, says

KEY = "sk-test-0123456789abcdef"
PAGE = "\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which then take no time."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(openai_model, "anyio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(pace, "FIRST_BACKOFF_SECONDS", 1)
    return waits


FINAL = {
    "refusal": (completion({"refusal": f"I won't.\n{KEY}"}), "refused: I won't."),
    "refusal-part": (completion({"content": [{"type": "refusal", "refusal": "No."}]}), "refused: No."),
    "filtered-reply": (says("Half", "content_filter"), "content filter"),
    "filtered-prompt": (error(400, "Blocked.", code="content_filter"), "content filter"),
    "wrong-key": (error(401, f"Incorrect API key provided: {KEY}"), "rejected the API key in `api_key`"),
    "wrong-key-400": (Reply([{"error": {"message": "API key not valid."}}], 400), "rejected the API key"),
    "forbidden": (error(403, f"The key {KEY[:12]}*** may not."), "denied access"),
    "unknown-model": (error(404, "model 'm' not found"), "does not know the model `m`"),
    "unknown-model-400": (error(400, "m is not a valid model ID"), "does not know the model `m`"),
    "wrong-path": (Reply({"detail": "Not Found"}, 404), "check the base URL"),
    "context": (error(400, "The maximum context length is 8; reduce max_tokens."), "context window"),
    "context-500": (error(500, "the request exceeds the available context size"), "context window"),
    "quota": (error(429, "Check your plan.", code="insufficient_quota"), "quota"),
    "credit": (error(402, "Pay."), "quota or credit"),
    "long-wait": (error(429, retry_after=3600), "wait of 3600 s"),
    "page": (Reply(PAGE, 200, {"Content-Type": "text/html"}), "HTML page"),
    "page-404": (Reply(PAGE, 404), "HTML page"),
    "text": (Reply(b"Server is running \xff"), "other than a JSON completion: Server is running"),
    "empty": (Reply(""), "other than a JSON completion"),
    "deep": (Reply("[" * 100_000), "other than a JSON completion"),
    "no-choices": (Reply({"id": "x"}), "`choices`"),
    "null-choices": (Reply({"choices": None}), "`choices`"),
    "empty-choices": (Reply({"choices": []}), "`choices`"),
    "no-message": (Reply({"choices": [{"message": None}]}), "`choices`"),
    "failed-midway": (says("Half", "error"), "partway"),
    "nameless-call": (completion({"tool_calls": [{"function": {}}]}), "names no tool"),
    "error-in-200": (Reply({"error": "No such thing."}), "No such thing."),
    "noisy": (error(400, f"Bad\r\n\x1b[31m\ud83d Bearer {KEY} " + "x" * 9000), "rejected the request"),
}


@pytest.mark.parametrize(("reply", "cause"), FINAL.values(), ids=FINAL)
def test_a_final_failure_is_one_line_that_names_the_cause_and_hides_the_key(server, ask, reply, cause):
    server.script("m", reply)
    with pytest.raises(ModelError) as caught:
        ask(OpenAIModel("m", base_url=server.url, api_key=KEY))
    message = str(caught.value)
    assert cause in message
    assert message.isprintable() and len(message) < 500
    assert KEY[:10] not in "".join(traceback.format_exception(caught.value))
    assert len(server.requests) == 1


def test_a_short_key_is_hidden_without_garbling_other_words(server, ask):
    server.script("m", error(400, "Key x is next."))
    with pytest.raises(ModelError, match=r"Key \[hidden\] is next"):
        ask(OpenAIModel("m", base_url=server.url, api_key="x"))


def test_a_server_that_wants_a_key_names_the_variable(server, ask):
    server.script("m", error(401))
    with pytest.raises(ModelError, match="needs an API key: set `OPENAI_API_KEY`"):
        ask()


TRANSIENT = {
    "429": (error(429), "rate limiting"),
    "500": (error(500), "HTTP 500"),
    "502-page": (Reply(PAGE, 502), "HTTP 502"),
    "dropped": (DROP, "dropped the connection"),
    "429-in-200": (Reply({"error": {"code": 429, "message": "Busy."}}), "rate limiting"),
}


@pytest.mark.parametrize(("reply", "cause"), TRANSIENT.values(), ids=TRANSIENT)
def test_a_transient_failure_is_retried_a_bounded_number_of_times(server, ask, monkeypatch, reply, cause):
    server.script("m", reply, reply, says("At last."), reply)
    monkeypatch.setattr(pace, "_LIMIT_PERIOD_SECONDS", 0)
    assert ask().text == "At last."
    with pytest.raises(ModelError, match=f"{cause}.*after 3 attempts"):
        ask()
    assert len(server.requests) == 6


def test_back_off_doubles_up_to_a_ceiling(server, ask, waits):
    server.script("m", error(503))
    with pytest.raises(ModelError):
        ask(OpenAIModel("m", base_url=server.url, retries=5))
    assert all(0.75 * most <= wait <= most for wait, most in zip(waits, [1, 2, 4, 8, 8], strict=True))


@pytest.mark.parametrize(
    ("name", "value", "least", "most"),
    [
        ("Retry-After", "20", 20, 25),
        ("retry-after-ms", "4000", 4, 5),
        ("Retry-After", lambda: formatdate(time.time() + 40, usegmt=True), 10, 50),
        ("Retry-After", "Wed, 21 Oct 2015 07:28:00 GMT", 0, 0),
        *(("Retry-After", nonsense, 0.75, 1) for nonsense in ("soon", "nan", "-5")),
    ],
)
def test_retry_after(server, ask, waits, name, value, least, most):
    server.script("m", Reply({}, 503, {name: value() if callable(value) else value}), says("Now."))
    ask()
    (wait,) = waits
    assert least <= wait <= most


def test_a_timeout_is_not_retried(server, ask, waits):
    server.script("m", HANG)
    with pytest.raises(ModelError, match=r"timed out.*0\.05 s"):
        ask(OpenAIModel("m", base_url=server.url, timeout=0.05))
    assert waits == []


def test_a_server_that_never_answered_is_not_waited_for(ask, waits):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(
            ModelError, match=f"http://{address} cannot be reached: the connection was refused"
        ):
            ask(OpenAIModel("m", base_url=f"http://me:secret@{address}"))
    assert waits == []


def test_a_server_that_went_away_is_waited_for(ask, waits):
    with ModelServer() as server:
        server.script("m", says("Here."))
        model = OpenAIModel("m", base_url=server.url, retries=2)
        ask(model)
    with pytest.raises(ModelError, match=r"cannot be reached \(after 3 attempts\)"):
        ask(model)
