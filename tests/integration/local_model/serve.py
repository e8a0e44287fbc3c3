"""Serve SmolLM2-360M-Instruct through llama.cpp on loopback, until interrupted."""

import argparse
import http.client
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[2] / ".cache"
SERVER = CACHE / "llama.cpp/bin/llama-server"
WEIGHTS = CACHE / "smollm2-360m-instruct.gguf"
HOST = "127.0.0.1"
NAME = "smol"
CONTEXT_TOKENS = 4096
START_SECONDS = 120


class LocalModelError(Exception):
    pass


@dataclass(frozen=True)
class LocalModel:
    name: str
    base_url: str
    process: subprocess.Popen


@contextmanager
def serve(port=0):
    """The running model, on a free port unless one is given."""
    if not (SERVER.exists() and WEIGHTS.exists()):
        raise LocalModelError(
            "The local model is not installed: run `tests/integration/setup/local_model.sh`."
        )
    port = _free_port(port)
    options = {
        "--model": WEIGHTS,
        "--alias": NAME,
        "--host": HOST,
        "--port": port,
        "--ctx-size": CONTEXT_TOKENS,
        "--parallel": 1,
        # The model's own template drops `tools`.
        "--chat-template-file": HERE / "tools.jinja",
    }
    command = [SERVER, "--no-webui", "--offline", *(str(word) for pair in options.items() for word in pair)]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            _wait_until_ready(process, port, log)
            yield LocalModel(NAME, f"http://{HOST}:{port}/v1", process)
        finally:
            # It holds nothing to save, and a polite signal would wait for the reply in progress.
            process.kill()
            process.wait()


def _free_port(port):
    try:
        with socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError):
        raise LocalModelError(
            f"Port {port} is not free. Choose another: `make local-model PORT=8081`."
        ) from None


def _wait_until_ready(process, port, log):
    deadline = time.monotonic() + START_SECONDS
    while not _is_healthy(port):
        if process.poll() is not None or time.monotonic() > deadline:
            log.seek(0)
            ending = log.read().decode(errors="replace")[-2000:]
            raise LocalModelError(f"llama-server did not start. Its log ends:\n{ending}")
        time.sleep(0.1)


def _is_healthy(port):
    with suppress(OSError), closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080, help="0 takes a free one (default: 8080)")
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), serve(port) as model:
            print("The model is ready; Ctrl-C stops it. In another shell:", file=sys.stderr)
            print(f"export OPENAI_BASE_URL={model.base_url} PACC_MODEL={model.name}", flush=True)
            raise LocalModelError(f"llama-server ended with status {model.process.wait()}.")
    except LocalModelError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
