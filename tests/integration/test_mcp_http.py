"""Plans against a Python MCP server over HTTP on loopback."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import pacc
from pacc.toolsources.loader import load_tools
from support.mcp_server import wait_until

TOKEN = "shop-token-123"


class Shop:
    def __init__(self, log):
        self.log = log
        self.port = 0
        log.touch()
        self.start()

    def start(self):
        with socket.create_server(("127.0.0.1", self.port)) as listener:
            self.port = listener.getsockname()[1]
            command = [
                sys.executable,
                Path(__file__).with_name("mcp_shop.py"),
                str(listener.fileno()),
                self.log,
            ]
            self._process = subprocess.Popen(command, pass_fds=[listener.fileno()])

    def kill(self):
        self._process.kill()
        self._process.wait()

    def orders(self):
        return self.log.read_text().split()


@pytest.fixture
def shop(cli, monkeypatch):
    shop = Shop(cli.folder / "orders")
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    monkeypatch.setenv("SHOP_PORT", str(shop.port))
    entry = {"url": "http://127.0.0.1:${SHOP_PORT}/mcp", "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}}
    cli.write("mcp.json", {"mcpServers": {"shop": entry}})
    yield shop
    shop.kill()


def test_a_typed_plan_runs_and_a_wrong_token_is_named(cli, shop, monkeypatch):
    plan = cli.write(
        "p.plan", "step s = stock(item: 'pear')\nstep o = order(count: s.count)\noutput o.result"
    )
    assert cli.json("run", plan, "--tools", "mcp.json")["output"] == 4
    assert not any(TOKEN.encode() in file.read_bytes() for file in Path(".pacc").rglob("*") if file.is_file())
    wrong = cli.write("q.plan", "step s = stock(item: 'pear')\noutput s.cuont")
    assert cli.json("check", wrong, "--tools", "mcp.json")["errors"][0]["code"] == "unknown-field"
    monkeypatch.setenv("SHOP_TOKEN", "wrong-token-456")
    refusal = cli("run", plan, "--tools", "mcp.json")
    assert (refusal.status, shop.orders()) == (2, ["4"])
    assert "HTTP 401" in refusal.err
    assert "wrong-token" not in refusal.err


def test_a_server_killed_mid_call_leaves_the_write_to_a_person(shop):
    program = pacc.compile(
        "step o = order(count: 1, seconds: 300)\nstep s = stock(item: 'fig')", tools=["mcp.json"]
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(pacc.run, program, journal="runs.db", run_id="r")
        wait_until(shop.orders)
        shop.kill()
        (waiting,) = running.result(60).waiting
    assert waiting.reason == "unknown-outcome"
    assert "The MCP server `shop`" in waiting.message

    shop.start()
    pacc.resolve("r", waiting.call, result={"result": 1}, journal="runs.db")
    assert pacc.resume("r", journal="runs.db").output == {"item": "fig", "count": 3}
    assert shop.orders() == ["1"]


def test_only_a_call_that_cannot_have_happened_is_a_refusal(shop):
    program = pacc.compile("step o = order(count: 2)", tools=load_tools(["mcp.json"]))
    for status, expected in (("429", "failed"), ("504", "waiting")):
        Path("orders.status").write_text(status)
        result = pacc.run(program)
        assert result.status == expected
        assert f"HTTP {status}" in (*result.errors, *result.waiting)[0].message
    Path("orders.status").unlink()

    shop.kill()
    for _ in range(2):
        assert "could not be reached" in pacc.run(program).errors[0].message
    shop.start()
    assert (pacc.run(program).output, shop.orders()) == ({"result": 2}, ["2"])


@pytest.mark.parametrize("status", ["429", "503"])
def test_retry_after_is_passed_on(cli, shop, status):
    cli.write("c.toml", "tools = ['mcp.json']\noverrides.order = {retries = 1, idempotent = true}")
    program = pacc.compile("step o = order(count: 2)", tools=load_tools(["c.toml"]))
    Path("orders.status").write_text(status)
    result = pacc.run(program)
    assert "a pause of more than an hour" in (*result.errors, *result.waiting)[0].message


def test_a_slow_write_times_out_as_unknown(cli, shop):
    cli.write("c.toml", "tools = ['mcp.json']\noverrides.order.timeout = 1")
    (waiting,) = pacc.run("step o = order(count: 1, seconds: 300)", tools=["c.toml"]).waiting
    assert "timed out after 1 second" in waiting.message
