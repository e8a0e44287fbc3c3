import os

import anyio
import pytest

from pacc_runtime.models import openai_model, pace
from pacc_runtime.models.protocol import ModelRequest
from support.model_server import ModelServer


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """Keeps the developer's key, server and proxy out of the tests, and back-off short."""
    for name in [name for name in os.environ if name.startswith("OPENAI_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pace, "FIRST_BACKOFF_SECONDS", 0.001)
    pace._servers.clear()


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(server):
    return openai_model.OpenAIModel("m", base_url=server.url, retries=2)


@pytest.fixture(scope="module")
def portal():
    """One loop for a module's tests, since each new loop loads the certificates again."""
    with anyio.from_thread.start_blocking_portal() as portal:
        yield portal


@pytest.fixture
def ask(model, portal):
    def ask(model=model, **fields):
        request = ModelRequest(**{"messages": [{"role": "user", "content": "Hi."}], **fields})
        return portal.call(model.complete, request)

    return ask
