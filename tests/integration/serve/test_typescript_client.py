"""`pacc serve` with the TypeScript clients, which tests/integration/setup/mcp_clients.sh installs."""

import json
import subprocess
from pathlib import Path

import pytest

import pacc
from integration.serve.serving import SERVE, TOKENS, calls, held_plan, http_server

MODULES = Path(__file__).parents[3] / ".cache/mcp-clients/node_modules"

# The second speaks the protocol of 2026-07-28.
pytestmark = pytest.mark.parametrize("sdk", [1, 2])


def check_client(**settings):
    settings |= {"modules": str(MODULES), "plan": held_plan(7)}
    command = ["node", Path(__file__).with_name("client.mjs"), json.dumps(settings)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["found"]["tools"][0]["name"] == "refund"
    assert seen["rejected"]["status"] == "rejected"
    assert seen["approved"]["output"] == "x" and len(seen["questions"]) == 1
    assert seen["wasCutOff"] and seen["resent"]["output"] == "receipt-7"
    assert (calls().count("delete x"), calls().count("refund 7"), len(pacc.runs())) == (1, 1, 2)


def test_a_server_that_is_killed_in_mid_plan_pays_once(cli, sdk):
    check_client(sdk=sdk, command=SERVE)


def test_a_request_that_is_aborted_over_http_pays_once(cli, sdk):
    with http_server() as url:
        check_client(sdk=sdk, url=url, token=TOKENS["ANN"])
