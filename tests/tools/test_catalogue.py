"""Loading tools from objects, packs, files and modules."""

from pathlib import Path

import pytest

from pacc.config.sources import DEFAULT_PACKS
from pacc.toolsources.loader import load_tools
from pacc_runtime import tool
from pacc_runtime.errors import UsageError


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def defining(name, value="1", above=""):
    return f"{above}\nfrom pacc_runtime import tool\n@tool\ndef {name}(): return {value}\n"


def test_packs_functions_and_methods():
    class Shop:
        @tool
        def buy(self): ...

    def plain(): ...

    shop = Shop()
    catalogue = load_tools([*DEFAULT_PACKS, "math", plain, plain, shop.buy, shop.buy])
    assert {"read_file", "check_word_count", "sum", "plain", "buy"} <= catalogue.specs.keys()
    assert catalogue.sources == DEFAULT_PACKS
    with pytest.raises(UsageError, match="instance"):
        load_tools([Shop.buy])
    with pytest.raises(UsageError, match="Two different tools"):
        load_tools([Shop().buy, shop.buy])


def test_files_with_one_stem_each_get_their_own_neighbours(tmp_path):
    for name in "ab":
        write(f"{name}/shared_values.py", f"VALUE = {name!r}")
        write(f"{name}/kit.py", defining(name, "VALUE", "from shared_values import VALUE"))
    catalogue = load_tools(["a/kit.py", Path("b/kit.py")])
    assert [each() for each in catalogue.tools.values()] == ["a", "b"]
    assert catalogue.sources == (str(tmp_path / "a/kit.py"), str(tmp_path / "b/kit.py"))
    assert set(catalogue.files) == set(tmp_path.glob("*/*.py"))


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_that_another_imports_runs_once(order):
    write("first_kit.py", defining("one"))
    write("second_kit.py", defining("two", above="from first_kit import one"))
    assert set(load_tools(["first_kit.py", "second_kit.py", "first_kit"][::order]).tools) == {"one", "two"}


@pytest.mark.parametrize("name", ["colorsys.py", "click.py", "my tools-2.py"])
def test_a_file_may_have_any_name_and_hold_dataclasses(name):
    text = (
        "from __future__ import annotations\n"
        "import dataclasses, colorsys\nfrom pacc_runtime import tool\n"
        "@dataclasses.dataclass\nclass Shade:\n    red: float\n"
        "@tool\ndef hue(shade: Shade): return colorsys.rgb_to_hsv(shade.red, 0, 0)[2]\n"
    )
    assert load_tools([write(name, text)]).tools["hue"].invoke({"shade": {"red": 1}}, None) == 1
    assert hasattr(__import__("click"), "command")


def test_an_edited_file_is_run_again():
    results = [load_tools([write("kit.py", defining("get", n))]).tools["get"]() for n in "12"]
    assert results == [1, 2]


@pytest.mark.parametrize("source", ["shop.kit", "shop/kit.py", "shop"])
def test_a_package_in_the_current_folder_may_use_relative_imports(source):
    write("shop/__init__.py", "from .kit import price")
    write("shop/prices.py", "PRICE = 3")
    write("shop/kit.py", defining("price", "PRICE", "from .prices import PRICE"))
    catalogue = load_tools([source])
    assert catalogue.tools["price"]() == 3
    assert load_tools(catalogue.sources).tools == catalogue.tools


def test_all_narrows_a_module_and_lists_count():
    text = defining("hidden") + "MADE = [hidden.with_options(name=n) for n in 'ab']\n__all__ = ['MADE']"
    assert list(load_tools([write("kit.py", text)]).tools) == ["a", "b"]


@pytest.mark.parametrize(
    ("source", "text", "said"),
    [
        ("kits.py", "", "does not exist. Did you mean `kit.py`?"),
        ("fils", "", "Did you mean `files`?"),
        ("no.such.module", "", "no standard pack, module or file"),
        ("", "", "not a Python file"),
        (5, "", "`int`"),
        ("kit.py", "def plain(): ...", "no tools in `kit.py`"),
        ("kit.py", "\n\nimport not_installed", "kit.py`, line 3): ModuleNotFoundError"),
        ("kit", "\nraise ValueError('two\\nlines')", "kit.py`, line 2): ValueError: two lines"),
        ("kit.py", "\ndef (", "kit.py`, line 2): SyntaxError"),
        ("kit.py", "import sys; sys.exit(0)", "exits"),
        ("kit.py", defining("f").replace("@tool", "@tool(retries=-1)"), "line 3): The `retries`"),
        ("kit.py", defining("add"), "the pack `math`"),
    ],
)
def test_errors_are_one_clear_line(source, text, said):
    write("kit.py", text)
    with pytest.raises(UsageError) as caught:
        load_tools(["math", source])
    assert said in str(caught.value)
    assert "\n" not in str(caught.value)
