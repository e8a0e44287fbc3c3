"""Headers and extra fields: sent to their own server alone, and never stored."""

import json
import logging

import pytest

import pacc
from pacc_runtime.errors import ModelError, UsageError
from pacc_runtime.models.openai_model import OpenAIModel
from support.model_server import ModelServer, Reply, error, says

SECRETS = {"headers": {"api-key": "secret-one"}, "extra_body": {"auth": {"user": "secret-two"}, "top_k": 5}}
PLAN = 'step = generate "Hi."'


@pytest.fixture(autouse=True)
def answering(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server.script("m", says("Hello."))


@pytest.fixture
def other():
    with ModelServer() as other:
        other.script("m", says("Elsewhere."))
        yield other


def seen(server):
    return str([(request.headers.items(), request.body) for request in server.requests])


def configured(server, tmp_path):
    (tmp_path / "pacc.toml").write_text(
        f'model = "m"\n[models.m]\nbase_url = "{server.url}"\nreasoning_effort = "low"\n'
        'headers = {api-key = "${TEAM_KEY}", X-Team = "secret-team"}\nextra_body = {auth = {user = "secret-two"}}\n'
    )
    return pacc.load_config()


def failed_run(server, **options):
    server.script("m", error(402, "No credit for secret-one or secret-two."), says("Hello."))
    result = pacc.run(PLAN, journal="runs.db", **options)
    assert "No credit" in result.errors[0].message
    return result.run_id


def test_they_are_sent_and_never_shown(server, ask, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    model = OpenAIModel("m", base_url=server.url, reasoning_effort="low", **SECRETS)
    server.script("m", error(400, "You sent secret-one and secret-two."))
    with pytest.raises(ModelError) as caught:
        ask(model)
    request = server.requests[0]
    assert (request.headers["api-key"], request.headers["Authorization"]) == ("secret-one", None)
    assert (SECRETS["extra_body"] | {"reasoning_effort": "low"}).items() <= request.body.items()
    assert "secret" not in f"{caught.value} {model!r} {json.dumps(model.settings())} {caplog.text}"


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"X-Key": "secret\nX-Other: 1"}},
        {"headers": {"X Key": "secret"}},
        {"headers": ["secret"]},
        {"extra_body": {"messages": "secret"}},
        {"extra_body": {"a": {"secret"}}},
        {"api": "response"},
        {"reasoning_effort": 3},
    ],
)
def test_bad_ones_are_refused_by_name(server, options):
    with pytest.raises(UsageError, match=next(iter(options))) as caught:
        OpenAIModel("m", base_url=server.url, **options)
    assert "secret" not in str(caught.value)


def test_an_unset_variable_is_named_before_any_request(server, ask):
    with pytest.raises(ModelError, match=r"`UNSET_KEY` for `headers\.api-key`"):
        ask(OpenAIModel("m", base_url=server.url, headers={"api-key": "${UNSET_KEY}"}))
    assert server.requests == []


def test_the_sdks_variables_are_for_the_environments_server(server, other, ask, monkeypatch):
    variables = {
        "CUSTOM_HEADERS": "X-Gate: secret-gate",
        "ORG_ID": "secret-org",
        "PROJECT_ID": "secret-project",
    }
    for name, value in {"BASE_URL": server.url, **variables}.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    ask(OpenAIModel("m"))
    ask(OpenAIModel("m", base_url=other.url))
    assert (seen(server).count("secret"), seen(other).count("secret")) == (3, 0)


def test_a_redirect_is_followed_only_within_the_server(server, other, ask):
    model = OpenAIModel("m", base_url=server.url, **SECRETS)
    server.script("m", Reply("", 307, {"Location": "/v1/chat/completions?again"}), says("Hello."))
    assert ask(model).text == "Hello."
    server.script("m", Reply("", 307, {"Location": f"{other.url}/chat/completions"}))
    with pytest.raises(ModelError, match="redirects to another"):
        ask(model)
    assert other.requests == []


def test_a_resume_reads_them_from_the_file_and_the_environment(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "secret-one")
    config = configured(server, tmp_path)
    run_id = failed_run(server, tools=[config], **config.run_options())
    monkeypatch.delenv("TEAM_KEY")
    with pytest.raises(pacc.PlanError, match="`TEAM_KEY`"):
        pacc.resume(run_id, journal="runs.db", retry_failed=True)
    monkeypatch.setenv("TEAM_KEY", "secret-one")
    assert pacc.resume(run_id, journal="runs.db", retry_failed=True).output == "Hello."
    first, second = server.requests
    assert (first.headers.items(), first.body) == (second.headers.items(), second.body)
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.glob("runs.db*") if path.is_file())
    assert "secret" not in repr(config)


def test_a_resume_names_what_was_not_stored_and_leaves_it_behind_at_a_new_server(server, other):
    run_id = failed_run(server, model=OpenAIModel("m", base_url=server.url, **SECRETS))
    with pytest.raises(pacc.PlanError, match=r"`headers\.api-key`.*not stored"):
        pacc.resume(run_id, journal="runs.db", retry_failed=True)
    assert (
        pacc.resume(run_id, journal="runs.db", retry_failed=True, base_url=other.url).output == "Elsewhere."
    )
    assert other.requests[0].body.keys() == {"model", "messages"}
    assert "api-key" not in seen(other)


def test_a_configured_model_leaves_them_behind_at_a_new_server(server, other, ask, tmp_path):
    ask(configured(server, tmp_path).run_options(base_url=other.url)["models"]["m"])
    assert "secret" not in seen(other)
    assert other.requests[0].body["reasoning_effort"] == "low"
