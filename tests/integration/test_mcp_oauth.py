"""Logins, against the SDK's own authorisation server. The browser is an HTTP client that follows redirects."""

import json
import logging
import re
import runpy
import shlex
import socket
import stat
import subprocess
import sys
import time
import webbrowser
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

import pacc
from pacc_runtime.user_folder import logins_folder

Vault = runpy.run_path(str(Path(__file__).with_name("mcp_vault.py")))["Vault"]
TOOLS = ("--tools", "mcp.json")
DEPOSIT = "step d = deposit(amount: 5)\noutput d.result"


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    urls = []

    def browse(url):
        urls.append(url)
        httpx2.get(url, follow_redirects=True, trust_env=False)

    monkeypatch.setattr(webbrowser, "open", browse)
    # For child processes.
    monkeypatch.setenv("BROWSER", "true")
    return urls


@pytest.fixture
def vault(cli, monkeypatch, request):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(cli.folder / "settings"))
    vault = Vault(**getattr(request, "param", {}))
    configure(cli, vault)
    cli.write("p.plan", DEPOSIT)
    yield vault
    vault.stop()


def configure(cli, vault, **keys):
    cli.write("mcp.json", {"mcpServers": {"vault": {"url": vault.url, **keys}}})


def log_in(cli):
    done = cli("login", "vault", *TOOLS)
    assert done.status == 0, done.err
    return done


def suggested(message):
    return shlex.split(re.search(r"`pacc (login .*?)`", message)[1])


def test_a_run_names_the_login_that_then_makes_it_work(cli, vault, opened):
    refusal = cli("run", "p.plan", *TOOLS)
    assert (refusal.status, opened, logins_folder().exists()) == (2, [], False)
    done = cli(*suggested(refusal.err))
    assert done.out == "Logged in to `vault`, with the scopes: read.\n"
    assert f"{vault.issuer}/authorize?" in done.err
    assert cli.json("run", "p.plan", *TOOLS)["output"] == 5
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (logins_folder(), *logins_folder().iterdir())]
    assert modes == [0o700, 0o600]

    assert cli("logout", "vault", *TOOLS).out == "Logged out of `vault`.\n"
    assert not vault.authority.refresh
    assert not any(
        t.encode() in f.read_bytes() for t in vault.authority.issued for f in logins_folder().iterdir()
    )
    assert cli("run", "p.plan", *TOOLS).status == 2
    assert cli("logout", "vault", *TOOLS).out == "There was no login to `vault`.\n"
    assert (vault.deposits, len(opened)) == ([5], 1)


def test_a_login_with_no_browser_takes_a_pasted_address(cli, vault, opened, monkeypatch, capsys):
    def paste():
        url = re.search(r"http\S+", capsys.readouterr().err)[0]
        return f" '{httpx2.get(url, trust_env=False).headers['location']}'\r\n"

    cli.write("pacc.toml", f"[mcpServers.vault]\nurl = '{vault.url}'")
    for wrong, complaint in (
        ("", "No address"),
        ("what?\n", "not the address"),
        ("http://[\n", "Cannot log in"),
    ):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=lambda wrong=wrong: wrong))
        assert complaint in cli("login", "vault", "--no-browser").err
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(readline=paste, isatty=lambda: False))
    assert cli(*suggested(cli("run", "p.plan").err), "--no-browser").status == 0
    assert (cli.json("run", "p.plan")["output"], opened) == (5, [])


def test_new_processes_share_one_refresh_of_an_expired_token(cli, vault):
    vault.authority.lifetime = 1
    log_in(cli)
    vault.authority.lifetime, vault.authority.refresh_seconds = 3600, 1.5
    time.sleep(1)
    vault.requests.clear()
    command = [Path(sys.executable).with_name("pacc"), "run", "p.plan", "-q", *TOOLS]
    runs = [subprocess.Popen([*command, "--journal", f"{n}.db"], stdout=subprocess.PIPE) for n in range(3)]
    assert [run.communicate(timeout=60)[0] for run in runs] == [b"5\n"] * 3
    assert vault.authority.refreshes == 1
    assert set(vault.requests) == {("/mcp", vault.authority.issued[2])}


def test_a_401_in_mid_run_is_refreshed_and_the_write_happens_once(cli, vault):
    log_in(cli)
    program = pacc.compile(DEPOSIT, tools=["mcp.json"])
    for _ in range(2):
        vault.authority.access.clear()
        assert pacc.run(program).output == 5
    assert (vault.deposits, vault.authority.refreshes) == ([5, 5], 2)


def test_a_write_that_is_lost_after_a_refresh_is_not_retried(cli, vault):
    configure(cli, vault, overrides={"deposit": {"retries": 2}})
    log_in(cli)
    program = pacc.compile(DEPOSIT, tools=["mcp.json"])
    vault.authority.access.clear()
    vault.drops_deposits = True
    assert (pacc.run(program).status, vault.deposits) == ("waiting", [5])


@pytest.mark.parametrize(("refuses_refresh", "status"), [(False, "completed"), (True, "waiting")])
def test_a_401_between_the_requests_of_a_write_does_not_repeat_it(cli, vault, refuses_refresh, status):
    configure(cli, vault, overrides={"deposit": {"retries": 2}})
    log_in(cli)
    vault.expires_mid_deposit, vault.authority.refuses_refresh = True, refuses_refresh
    done = cli("run", "p.plan", *TOOLS, "--json")
    assert (json.loads(done.out)["status"], vault.deposits) == (status, [5])
    assert ("pacc login vault" in done.out) == refuses_refresh


def test_a_dead_login_refuses_the_call_until_the_next_login(cli, vault, opened, caplog):
    log_in(cli)
    program = pacc.compile(DEPOSIT, tools=["mcp.json"])
    vault.authority.access.clear()
    vault.authority.refuses_refresh = True
    caplog.set_level(logging.DEBUG, "mcp.client")
    result = pacc.run(program)
    assert (result.status, vault.deposits, len(opened)) == ("failed", [], 1)
    assert not any(token in f"{result.errors}{caplog.text}" for token in vault.authority.issued)
    assert cli(*suggested(result.errors[0].message)).status == 0
    assert pacc.run(program).output == 5


def test_an_outage_of_the_authority_keeps_the_login(cli, vault):
    log_in(cli)
    program = pacc.compile(DEPOSIT, tools=["mcp.json"])
    vault.authority.access.clear()
    vault.stop_authority()
    result = pacc.run(program)
    assert (result.status, vault.deposits) == ("failed", [])
    assert vault.issuer in result.errors[0].message
    assert "did not revoke" in cli("logout", "vault", *TOOLS).out


def test_a_missing_scope_is_in_the_command_to_type(cli, vault):
    log_in(cli)
    plan = cli.write("e.plan", "step e = empty()\noutput e.result")
    command = suggested(cli.json("run", plan, *TOOLS)["errors"][0]["message"])
    assert "read admin" in cli(*command).out
    assert cli.json("run", plan, *TOOLS)["output"] == 0


def test_tokens_reach_no_journal_file_tool_or_other_server(cli, vault):
    log_in(cli)
    program = pacc.compile("step w = whoami()\noutput w.result", tools=["mcp.json"])
    vault.authority.access.clear()
    assert pacc.run(program).output == "You sent <token>"
    assert cli("run", cli.write("w.plan", "step w = whoami()"), *TOOLS).status == 0
    stored = b"".join(file.read_bytes() for file in Path(".pacc").rglob("*") if file.is_file())
    assert not any(token.encode() in stored for token in vault.authority.issued)

    (file,) = logins_folder().iterdir()
    for call in (f"read_file(path: '{file}')", f"write_file(path: '{file}', content: '')"):
        assert "protected" in cli("run", cli.write("f.plan", f"step f = {call}")).err

    vault.requests.clear()
    configure(cli, vault, url=f"{vault.url}/other")
    assert cli("tools", *TOOLS).status == 2
    assert set(vault.requests) == {("/mcp/other", "")}


@pytest.mark.parametrize("vault", [{"registers": False}], indirect=True)
@pytest.mark.parametrize("secret", ["very-secret-1", None])
def test_a_registered_client_stands_in_the_entry(cli, vault, monkeypatch, secret):
    assert "`client_id`" in cli("login", "vault", *TOOLS).err
    with socket.create_server(("127.0.0.1", 0)) as free:
        redirect = f"http://127.0.0.1:{free.getsockname()[1]}/back"
    vault.authority.clients["ours"] = OAuthClientInformationFull(
        client_id="ours",
        client_secret=secret,
        redirect_uris=[redirect],
        scope="read admin",
        token_endpoint_auth_method="client_secret_post" if secret else "none",
    )
    oauth = {"clientId": "ours", "scopes": "read admin", "redirectUri": redirect}
    if secret:
        monkeypatch.setenv("VAULT", secret)
        oauth["client_secret"] = "${VAULT}"
        configure(cli, vault, oauth=oauth)
        assert f"would go to `{vault.issuer}`" in cli("login", "vault", *TOOLS).err
        oauth["issuer"] = vault.issuer
    configure(cli, vault, oauth=oauth)
    assert "read admin" in log_in(cli).out
    vault.authority.access.clear()
    assert (cli.json("run", "p.plan", *TOOLS)["output"], vault.authority.refreshes) == (5, 1)
    assert not any(b"very-secret" in file.read_bytes() for file in logins_folder().iterdir())


def test_a_login_that_cannot_work_says_why(cli, vault):
    assert "Did you mean `vault`" in cli("login", "valut", *TOOLS).err
    assert "`--tools`" in cli("login", "vault").err
    vault.authority.declines = True
    assert "access_denied" in cli("login", "vault", *TOOLS).err
    for keys, complaint in (
        ({"headers": {"authorization": "Bearer abc"}}, "takes no login"),
        ({"oauth": {"client_secret": "abc"}}, "needs a `client_id`"),
        ({"oauth": {"clientid": "abc"}}, "`client_id`"),
        ({"oauth": {"redirect_uri": "cursor://back"}}, "redirect_uri"),
        ({"oauth": {"issuer": "nowhere"}}, "issuer"),
    ):
        configure(cli, vault, **keys)
        done = cli("login", "vault", *TOOLS)
        assert (done.status, complaint in done.err) == (2, True), done.err
    configure(cli, vault)
    for file in logins_folder().iterdir():
        file.write_text("damaged " * 100)
    assert str(logins_folder()) in cli("login", "vault", *TOOLS).err
