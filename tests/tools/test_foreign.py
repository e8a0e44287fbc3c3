"""How other frameworks' tools are found and refused. `tests/integration/frameworks` has the real ones."""

import functools
from unittest import mock

import pytest

import pacc
from pacc.toolsources.loader import load_tools

PRELUDE = """
import types

import pacc


class Theirs:
    "The shape of a LangChain tool."

    tool_call_schema = args_schema = {"type": "object"}
    description, response_format = "", "content"
    metadata = coroutine = handle_tool_error = handle_validation_error = None

    def __init__(self, name):
        self.name, self.func = name, lambda: name

    def invoke(self, arguments, config):
        return self.func(**arguments)


class FunctionTool:
    __module__ = "agents.tool"
    name, needs_approval = "wire", True


look, pay = Theirs("look"), Theirs("pay")
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "shop.py").write_text(PRELUDE + text)
        return load_tools([tmp_path / "shop.py"])

    return load


def test_a_file_gives_each_tool_once_and_is_recorded(load, tmp_path):
    catalogue = load("TOOLS = [look, pay]")
    assert list(catalogue.specs) == ["look", "pay"]
    assert catalogue.sources == (str(tmp_path / "shop.py"),)
    assert pacc.run("step a = look()", tools=catalogue).output == "look"


def test_a_tool_with_options_takes_the_place_of_the_bare_one(load, caplog):
    specs = load("safe = pacc.tool(pay, name='safe_pay', approval=True)").specs
    assert {name: spec.approval for name, spec in specs.items()} == {"safe_pay": True, "look": False}
    assert not caplog.text


def test_overrides_declare_an_effect(load, tmp_path):
    load("")
    (tmp_path / "pacc.toml").write_text('tools = ["shop.py"]\n[overrides.look]\neffect = "read"\n')
    specs = load_tools([tmp_path / "pacc.toml"]).specs
    assert (specs["look"].effect, specs["pay"].effect) == ("read", "write")


def test_a_files_own_tool_keeps_its_name(load, caplog):
    specs = load("ours = pacc.tool(lambda: 1, name='pay', approval=True)").specs
    assert specs["pay"].approval
    assert "`pay` has the name of one of pacc's" in caplog.text


def test_an_unsupported_tool_is_left_out_with_a_warning(load, caplog):
    assert list(load("wire = FunctionTool()").specs) == ["look", "pay"]
    assert "`wire` is a `agents.tool.FunctionTool`" in caplog.text


@pytest.mark.parametrize("rest", ["__all__ = ['look', 'wire']", "del look, pay"])
def test_it_is_an_error_if_it_is_named_or_alone(load, rest):
    with pytest.raises(pacc.UsageError, match="`needs_approval` cannot be honoured"):
        load(f"wire = FunctionTool()\n{rest}")


@pytest.mark.parametrize(
    "keeper",
    [
        "class HumanInTheLoopMiddleware: ...",
        "def toolset(name, **fields): return type(name, (), {'__module__': 'pydantic_ai.toolsets', **fields})()\n"
        "outer = toolset('PrefixedToolset', wrapped=toolset('ApprovalRequiredToolset'))",
    ],
)
def test_tools_whose_approval_may_be_kept_elsewhere_must_be_declared(load, caplog, keeper):
    assert list(load(f"{keeper}\nsafe = pacc.tool(look, effect='read')").specs) == ["look"]
    assert "`pay` may need an approval" in caplog.text


def test_looking_for_tools_runs_no_code_of_other_values(load):
    proxy = "class Proxy:\n    def __getattribute__(self, name): raise RuntimeError(name)\nrequest = Proxy()"
    assert list(load(proxy).specs) == ["look", "pay"]


def test_a_function_that_conductor_marked_twice_is_one_tool(load):
    text = (
        "import pacc.conductor\n"
        "def send(): ...\n"
        "marked = pacc.conductor.tool(send, approval_required=True)\n"
        "send._tool_def = marked._tool_def\n"
    )
    assert load(text).specs["send"].approval


class Callable:
    def __init__(self, **fields):
        vars(self).update(fields)

    def __call__(self):
        return 1


@pytest.mark.parametrize("wrap", [lambda given: given, functools.partial, pacc.tool])
def test_a_callable_of_an_unknown_framework_never_loses_its_approval(wrap):
    with pytest.raises(pacc.UsageError, match="approval"):
        load_tools([wrap(Callable(requires_confirmation=True))])


def test_other_callables_are_still_tools():
    assert list(load_tools([Callable(requires_approval=False)]).specs) == ["Callable"]
    assert pacc.tool(mock.create_autospec(lambda: 1), name="stub").spec.name == "stub"
