"""The model adapter's slow cases, against the scripted server."""

import subprocess
import sys

import anyio
import pytest

from pacc_runtime.models.openai_model import OpenAIModel
from pacc_runtime.models.protocol import ModelRequest
from support.model_server import ModelServer, echo_together, says


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_256_calls_are_in_flight_at_once(server, backend):
    model = OpenAIModel("m", base_url=server.url, api_key="")
    server.script("m", echo_together(256))
    answers = {}

    async def call(n):
        request = ModelRequest(messages=[{"role": "user", "content": str(n)}])
        answers[n] = (await model.complete(request)).text

    async def main():
        async with anyio.create_task_group() as group:
            for n in range(256):
                group.start_soon(call, n)

    anyio.run(main, backend=backend)
    assert answers == {n: str(n) for n in range(256)}


PROGRAM = """
import sys, threading, anyio
from pacc_runtime.models.openai_model import OpenAIModel
from pacc_runtime.models.protocol import ModelRequest

class Watcher:
    def find_spec(self, name, *rest):
        if name == "openai":
            print("on the loop" if threading.current_thread() is threading.main_thread() else "aside")

sys.meta_path.insert(0, Watcher())
model = OpenAIModel("m", base_url=sys.argv[1], api_key="")
print("made")
for backend in ("asyncio", "trio"):
    print(anyio.run(model.complete, ModelRequest(messages=[]), backend=backend).text)
"""


def test_the_sdk_is_imported_aside_at_the_first_call_and_exit_is_silent(server):
    server.script("m", says("Hello."))
    command = [sys.executable, "-W", "default", "-c", PROGRAM, server.url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout.splitlines(), done.stderr) == (["made", "aside", "Hello.", "Hello."], "")
