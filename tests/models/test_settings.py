"""Addresses, keys, and what a journal may store."""

import base64
import json

import pytest

from pacc_runtime.errors import ModelError, UsageError
from pacc_runtime.models import endpoint, openai_model
from pacc_runtime.models.openai_model import OpenAIModel
from support.model_server import error, says


@pytest.fixture(autouse=True)
def answering(server):
    server.script("m", says("Hello."))


@pytest.fixture
def default_server(server, monkeypatch):
    """The scripted server stands in for OpenAI's own."""
    for module in (endpoint, openai_model):
        monkeypatch.setattr(module, "DEFAULT_URL", server.url)


@pytest.mark.parametrize(
    ("environment", "options", "header"),
    [
        ({}, {}, None),
        ({"OPENAI_ADMIN_KEY": "admin"}, {}, None),
        ({"OPENAI_API_KEY": "one\n"}, {}, "Bearer one"),
        ({"OPENAI_API_KEY": "one"}, {"api_key": "two"}, "Bearer two"),
        ({"OPENAI_API_KEY": "one", "OTHER": "three"}, {"api_key_env": "OTHER"}, "Bearer three"),
        ({"OPENAI_API_KEY": "one"}, {"api_key_env": "NOT_SET_ANYWHERE"}, None),
    ],
)
def test_the_key_that_is_sent(server, ask, monkeypatch, environment, options, header):
    for name, value in {"OPENAI_BASE_URL": server.url, **environment}.items():
        monkeypatch.setenv(name, value)
    ask(OpenAIModel("m", **options))
    assert server.requests[0].headers.get("Authorization") == header


def test_the_default_server_needs_a_key_before_any_request(server, ask, default_server):
    with pytest.raises(ModelError, match=r"no API key.*set `OPENAI_API_KEY`"):
        ask(OpenAIModel("m", base_url=server.url))
    assert server.requests == []


def test_the_default_server_gets_the_newer_limit_first(server, ask, default_server):
    server.script("m", error(400, "Unknown parameter: max_completion_tokens"), says("Hello."))
    ask(OpenAIModel("m", base_url=server.url, api_key="key"), max_tokens=5)
    first, second = (request.body for request in server.requests)
    assert (first["max_completion_tokens"], second["max_tokens"]) == (5, 5)


@pytest.mark.parametrize("key", ["sk-one\nsk-two", "sk-“quoted”"])
def test_a_key_that_no_header_can_carry(server, ask, key):
    with pytest.raises(ModelError, match="holds a character") as caught:
        ask(OpenAIModel("m", base_url=server.url, api_key=key))
    assert "sk-" not in str(caught.value)


@pytest.mark.parametrize("ending", ["/", "/chat/completions", " \n"])
def test_ordinary_spellings_of_a_base_url(server, ask, ending):
    assert ask(OpenAIModel("m", base_url=server.url + ending)).text == "Hello."


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "127.0.0.1:8080/v1"},
        {"base_url": "ftp://127.0.0.1"},
        {"base_url": "http://me:secret@127.0.0.1:port"},
        {"base_url": "http://[::1"},
        {"name": " "},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"retries": -1},
    ],
)
def test_bad_settings_are_refused(server, options):
    with pytest.raises(UsageError) as caught:
        OpenAIModel(**{"name": "m", "base_url": server.url, **options})
    assert "secret" not in str(caught.value)


def test_settings_rebuild_the_model_with_the_key_from_the_environment(server, ask, monkeypatch):
    settings = OpenAIModel("m", base_url=server.url, api_key_env="OTHER", timeout=9, retries=1).settings()
    monkeypatch.setenv("OTHER", "later")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/elsewhere")
    rebuilt = OpenAIModel.from_settings(json.loads(json.dumps(settings)))
    ask(rebuilt)
    assert rebuilt.settings() == settings
    assert server.requests[0].headers["Authorization"] == "Bearer later"


def test_credentials_in_a_url_are_used_but_never_stored_or_shown(server, ask, monkeypatch):
    url = server.url.replace("//", "//me:secret1@") + "?api-version=7&token=secret2"
    model = OpenAIModel("m", base_url=url, api_key="secret3")
    assert model.settings()["base_url"] == server.url + "?api-version=7"
    assert "secret" not in json.dumps(model.settings()) + repr(model)

    monkeypatch.setenv("OPENAI_BASE_URL", url)
    server.script("m", error(400, "You sent secret1 and secret2."))
    with pytest.raises(ModelError) as caught:
        ask(OpenAIModel.from_settings(model.settings()))
    assert "secret" not in str(caught.value)
    (request,) = server.requests
    assert request.path == "/v1/chat/completions?api-version=7&token=secret2"
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:secret1").decode()
