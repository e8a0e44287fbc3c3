import io
from pathlib import Path

import click
import pytest

import pacc
from pacc import UsageError
from pacc.cli import options
from pacc.cli.output import Console
from pacc.config import load_config
from pacc.engine.models import Models

KIT = "from pacc import tool\n@tool\ndef hello(name: str = 'you') -> str:\n    return f'hello {name}'\n"
# Nothing connects to these.
NEAR, FAR, ENV, FLAG = (f"http://127.0.0.1:1/{name}" for name in ("near", "far", "env", "flag"))
MODELS = f"""
model = "fast"
base_url = "{NEAR}"
[models.fast]
name = "mini"
[models."deep.v2"]
name = "big"
base_url = "{FAR}"
api_key_env = "FAR_KEY"
"""


def names(listing):
    return [tool["name"] for tool in listing["tools"]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("tool = []", "`tool` is not a setting. Did you mean `tools`?"),
        ("[mcp_servers.a]", "Did you mean `mcpServers`?"),
        (
            "[limits]\nmax_tool_call = 1",
            "`limits.max_tool_call` is not a setting. Did you mean `max_tool_calls`?",
        ),
        ("[limits]\ntimeout = '5'", "`limits.timeout` must be a number of seconds above 0. It is text"),
        ("[limits]\ntimeout = inf", "`limits.timeout` must be"),
        ("[limits]\nmax_tokens = true", "`limits.max_tokens` must be a whole number"),
        ("max_tokens = 5", "under the heading `[limits]`"),
        ("[limits]\ntools = []", "above the first heading"),
        ("limits = 3", "`limits` must be a table"),
        ("tools = 'files'", "`tools` must be a list"),
        ("tools = ['other.toml']", "cannot include another"),
        ("engine = 'cloud'", "one of `local`, `temporal`"),
        ("[models.a]\napi_key = 'sk-SECRET'", "`api_key_env`"),
        ("[models.a]\napi_key_env = 'sk-SECRET'", "never the key itself"),
        ("base_url = 'http://me:SECRET@127.0.0.1'", "no login"),
        ("[models.gpt-4.1]\nretries = 1", 'needs quotes: `"gpt-4.1"`'),
        ("[overrides.a]\naproval = true", "Did you mean `approval`?"),
        ("[overrides.a]\neffect = 'readonly'", "`overrides.a.effect` cannot be used"),
        ("[agent]\nverify = true", "`off`, `final`, `steps`"),
        ("[temporal.routes]\na = 1", "`temporal.routes.a` must be text"),
        ("[policy.max_calls]\na = -1", "`policy.max_calls.a` must be a whole number"),
        ("\nmodel = “a”", "line 2, column 9). The line has curly quotes"),
        ('workdir = "C:\\Users"', "single quotes"),
        ("```toml\n```", "code fence"),
        ("model = small", "Text needs quotes"),
        ("model = 'é'".encode("cp1252"), "save the file as UTF-8"),
    ],
)
def test_a_mistake_is_named(cli, text, said):
    with pytest.raises(UsageError) as caught:
        load_config(cli.write("pacc.toml", text))
    assert said in str(caught.value)
    assert "`pacc.toml`" in str(caught.value)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_it_is_read_as_editors_save_it(cli, encoding, newline):
    config = load_config(cli.write("pacc.toml", f"model = 'é'{newline}engine = 'local'".encode(encoding)))
    assert (config.model, config.engine) == ("é", "local")


def test_the_tables_that_other_commands_use(cli):
    text = """
    agent = {max_replans = 0, prompts = "prompts"}
    temporal = {task_queue = "q", tls_ca = "../ca.pem", store = "s3://b/k", routes = {mail = "mailers"}}
    policy = {max_model_calls = 2, max_calls = {mail = 1}}
    """
    config = load_config(cli.write("in/pacc.toml", text))
    assert config.agent == {"max_replans": 0, "prompts": str(cli.folder / "in/prompts")}
    assert config.temporal == {
        "task_queue": "q",
        "store": "s3://b/k",
        "tls_ca": str(cli.folder / "ca.pem"),
        "routes": {"mail": "mailers"},
    }
    assert (config.policy.max_model_calls, config.policy.max_calls) == (2, {"mail": 1})


def test_paths_start_at_the_file_which_plans_cannot_reach(cli):
    cli.write("app/config_kit.py", KIT)
    config = cli.write(
        "app/settings", "tools = ['files', 'config_kit']\njournal = 'state/j.db'\nworkdir = '.'"
    )
    plan = cli.write("p.plan", "step a = write_file(path: 'x', content: 'y')\nstep b = hello()")
    assert cli.json("run", plan, "--config", config, "--run-id", "r")["output"] == "hello you"
    assert Path("app/x").exists()
    assert Path("app/state/j.db").exists()
    assert cli("show", "r", "--config", config).status == 0
    plan = cli.write("p.plan", "step a = read_file(path: 'settings')")
    for flags in ((), ("--tools", "files")):
        assert "protected" in cli.json("run", plan, "--config", config, *flags)["errors"][0]["message"]


def test_flags_replace_the_tools_and_the_limits_but_not_the_overrides(cli):
    cli.write("pacc.toml", "tools = ['math', 'text']\nlimits.max_tool_calls = 0\noverrides.add.name = 'plus'")
    plan = cli.write("p.plan", "step a = plus(a: 1, b: 2)")
    assert cli.json("run", plan)["errors"][0]["code"] == "budget"
    assert cli.json("run", plan, "--max-tool-calls", 1, "--tools", "math")["output"] == 3
    assert "plus" not in names(cli.json("tools", "--tools", "text"))


def test_without_tools_of_its_own_it_overrides_the_default_packs(cli, caplog):
    cli.write("pacc.toml", "[overrides.write_file]\napproval = true\n[overrides.apend_file]\napproval = true")
    assert [tool["name"] for tool in cli.json("tools")["tools"] if tool["approval"]] == ["write_file"]
    assert "Did you mean `append_file`?" in caplog.text


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[overrides.ad]\nretries = 1", "`ad`, which is not a loaded tool. Did you mean `add`?"),
        ("[overrides.add]\nguarded = ['c']", "`c`, which is not a parameter"),
    ],
)
def test_an_override_that_does_not_fit(cli, text, said):
    cli.write("pacc.toml", f"tools = ['math']\n{text}")
    assert said in cli("tools").err


def test_a_guardrail_from_the_file_holds_for_a_python_tool(cli):
    def shout(word: str) -> str:
        return word.upper()

    config = load_config(cli.write("c.toml", "[[overrides.shout.guardrails]]\npatterns = ['no']"))
    results = [pacc.run(f"step a = shout(word: '{word}')", tools=[config, shout]) for word in ("yes", "no")]
    assert (results[0].output, results[1].errors[0].code) == ("YES", "guardrail")


@pytest.mark.parametrize("flags", [(), ("--tools", "app/resumed_kit.py")])
def test_resume_gets_the_same_tools_and_overrides(cli, flags):
    cli.write("app/resumed_kit.py", KIT)
    config = cli.write("app/pacc.toml", "tools = ['resumed_kit.py']\n[overrides.hello]\napproval = true")
    first = cli.json(
        "run", cli.write("p.plan", "step a = hello()"), "--config", config, "--run-id", "r", *flags
    )
    cli.write("pacc.toml", "tools = ['math']\nworkdir = 'missing'")
    cli("approve", "r", first["waiting"][0]["call"])
    assert cli.json("resume", "r")["output"] == "hello you"


def test_a_missing_file_is_refused_and_a_broken_one_does_not_stop_formatting(cli):
    assert "Cannot read `none.toml`" in cli("tools", "--config", "none.toml").err
    cli.write("pacc.toml", "[")
    assert cli.json("tools")["status"] == "rejected"
    assert cli("fmt", cli.write("p.plan", "step a = 1\n")).status == 0


@pytest.mark.parametrize("pack", ["http", "shell"])
def test_a_pack_without_its_settings_says_what_to_configure(cli, pack):
    assert f"`[{pack}]`" in cli("tools", "--tools", pack).err


def models_for(config, **flags):
    chosen = config.run_options(**flags)
    return Models(chosen["model"], chosen["models"], chosen["base_url"])


def where(model):
    return model.name, model.settings()["base_url"]


def test_flags_beat_the_environment_which_beats_the_file(cli, monkeypatch):
    config = load_config(cli.write("pacc.toml", MODELS))
    assert where(models_for(config)[None]) == ("mini", NEAR)
    monkeypatch.setenv("OPENAI_BASE_URL", ENV)
    assert [where(models_for(config)[name]) for name in (None, "deep.v2")] == [("mini", ENV), ("big", FAR)]
    monkeypatch.setenv("PACC_MODEL", "deep.v2")
    assert where(models_for(config)[None]) == ("big", FAR)
    assert where(models_for(config, base_url=FLAG)[None]) == ("big", FLAG)
    assert where(models_for(config, model="other")[None]) == ("other", ENV)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("fast", "mini"),
        ("mini", "mini"),
        ("openai/mini", "mini"),
        ("acme/deep.v2", "big"),
        ("openai/huge", None),
    ],
)
def test_a_plan_names_only_configured_models(cli, name, found):
    model = models_for(load_config(cli.write("pacc.toml", MODELS))).find(name)
    assert (model and model.name) == found


def test_a_resumed_run_keeps_its_named_models_and_their_servers(cli):
    stored = models_for(load_config(cli.write("pacc.toml", MODELS))).settings()
    models = Models("fast", base_url=FLAG)
    models.restore(stored)
    assert [where(models[name]) for name in (None, "deep.v2")] == [("mini", FLAG), ("big", FAR)]


def test_the_command_line_knows_the_named_models(cli):
    cli.write("pacc.toml", MODELS)
    plan = {"steps": [{"operations": [{"generate": {"instructions": "Hi", "model": "deep.v3"}}]}]}
    (error,) = cli.json("run", cli.write("p.json", plan))["errors"]
    assert (error["code"], error["message"][-23:]) == ("no-model", "Did you mean `deep.v2`?")


def test_any_command_gets_the_settings_that_it_has_parameters_for(cli, monkeypatch):
    @options.command("probe")
    @options.model_options
    @click.option("--max-replans", type=int)
    @click.option("--max-repairs", type=int)
    @click.option("--temporal-address")
    @click.option("--temporal-namespace")
    def probe(console, **given):
        return given

    tables = "[agent]\nmax_replans = 0\nmax_repairs = 5\nverify = 'off'\n[temporal]\naddress = 'a:1'\nnamespace = 'n'"
    cli.write("pacc.toml", MODELS + tables)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "from-the-environment")
    given = probe.main(["--max-repairs", "1"], standalone_mode=False, obj=Console(io.StringIO()))
    assert list(given.pop("models")) == ["fast", "deep.v2"]
    assert given == {
        "model": "fast",
        "base_url": NEAR,
        "max_replans": 0,
        "max_repairs": 1,
        "temporal_address": "a:1",
        "temporal_namespace": None,
    }


def test_a_pack_gets_its_table(cli):
    cli.write("pacc.toml", "[shell]\nallow = ['echo']")
    plan = cli.write("p.plan", "step a = run_command(command: ['echo', 'hi'])\noutput a.stdout")
    assert cli.json("run", plan, "--tools", "shell", "--tools", "data")["output"] == "hi\n"
