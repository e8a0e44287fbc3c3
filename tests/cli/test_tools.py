"""`pacc tools`, and the option `--tools`."""

import pytest

SHOP = '''
from pacc import tool

@tool(effect="read", untrusted=True)
def price(item: str, count: int = 1) -> int:
    """What an item costs.

    Prices are in cents.
    """
    return 5 * count

@tool(approval=True)
def buy(item: str) -> None: ...
'''


def names(cli, *arguments):
    return {tool["name"] for tool in cli.json("tools", *arguments)["tools"]}


def test_the_default_is_the_three_packs(cli):
    assert names(cli) == names(cli, "--tools", "files", "--tools", "text", "--tools", "math")
    assert {"read_file", "count_words", "add"} <= names(cli)


def test_named_tools_replace_the_default(cli):
    shop = cli.write("shop_alone.py", SHOP)
    assert names(cli, "--tools", shop) == {"price", "buy"}
    assert names(cli, "--tools", shop, "--tools", "math") == {"price", "buy"} | names(cli, "--tools", "math")


def test_people_see_signatures_traits_and_summaries(cli):
    lines = cli("tools", "--tools", cli.write("shop_for_people.py", SHOP)).out.splitlines()
    assert [line.partition("(")[0] for line in lines[::2]] == ["price", "buy"]
    assert lines[1::2] == [
        "    [read, untrusted] What an item costs.",
        "    [write (undeclared), needs approval]",
    ]


def test_programs_see_schemas_and_effects(cli):
    price, buy = cli.json("tools", "--tools", cli.write("shop_as_json.py", SHOP))["tools"]
    assert (price["effect"], buy["effect"]) == ("read", "write")
    assert price["input_schema"]["required"] == ["item"]
    assert price["output_schema"] == {"type": "integer"}


@pytest.mark.parametrize(
    ("source", "content", "named"),
    [
        ("maths", None, "`math`"),
        ("absent.py", None, "absent.py"),
        ("unparsed.py", "def (", "line 1"),
        ("crashing.py", "raise KeyError('TOKEN')", "TOKEN"),
        ("toolless.py", "x = 1", "toolless.py"),
    ],
)
def test_tools_that_do_not_load_are_refused_with_the_cause(cli, source, content, named):
    if content is not None:
        cli.write(source, content)
    done = cli("tools", "--tools", source)
    assert done[:2] == (2, "")
    assert named in done.err
    assert "Traceback" not in done.err
