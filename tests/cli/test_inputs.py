"""`--input` and `--inputs`."""

import pytest


def echo(cli, declaration, *arguments):
    return cli.json("run", cli.write("p.plan", f"input x{declaration}\nstep a = x"), *arguments)


@pytest.mark.parametrize(
    ("declaration", "text", "value"),
    [
        (": string", "007", "007"),
        (": string", 'a="b"', 'a="b"'),
        (": string", "", ""),
        (": string | null", "null", "null"),
        (': "1" | "2"', "1", "1"),
        (": integer = 1", "9007199254740993", 2**53 + 1),
        (": boolean", "false", False),
        (": [string]", '["a"]', ["a"]),
        (": any", '{"$ref": "a"}', {"$ref": "a"}),
    ],
)
def test_a_value_is_text_for_a_string_and_json_otherwise(cli, declaration, text, value):
    assert echo(cli, declaration, "--input", f"x={text}")["output"] == value


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "`x` is missing"),
        (["--input", "x"], "NAME=VALUE"),
        (["--input", "x=1", "--input", "x=2"], "twice"),
        (["--input", "x=seven"], "read as JSON"),
        (["--input", "x=1.5"], "does not fit"),
        (["--input", "x=1", "--input", "y=2"], "no input `y`"),
    ],
)
def test_a_bad_input_is_rejected(cli, arguments, named):
    result = echo(cli, ": integer", *arguments)
    (error,) = result["errors"]
    assert (result["status"], error["code"]) == ("rejected", "bad-input")
    assert named in error["message"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_save_it(cli, encoding):
    file = cli.write("in.json", '{\r\n\t"x": "Zoë", // Her name.\r\n}'.encode(encoding))
    assert echo(cli, ": string", "--inputs", file)["output"] == "Zoë"


def test_an_option_overrides_the_file_and_the_file_a_default(cli):
    plan = cli.write("p.plan", "input a = 1\ninput b = 1\ninput c = 1\nstep all = [a, b, c]")
    file = cli.write("in.json", {"b": 2, "c": 2})
    assert cli.json("run", plan, "--input", "c=3", "--inputs", file)["output"] == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('{\n"x": “a”}', "in.json:2:6: error[bad-input]"),
        ('{"x": "a", "x": "b"}', "twice"),
        ('["a"]', "must hold an object"),
        ('{"x": "a', "error[bad-input]"),
        ('{"x": "é"}'.encode("cp1252"), "UTF-8"),
        (None, "Cannot read the inputs `in.json`"),
    ],
)
def test_a_bad_file_is_rejected_with_the_cause(cli, content, named):
    if content is not None:
        cli.write("in.json", content)
    done = cli("run", cli.write("p.plan", "input x: string\nstep a = x"), "--inputs", "in.json")
    assert done[:2] == (2, "")
    assert named in done.err


def test_a_files_wrong_values_are_located_in_that_file(cli):
    plan = cli.write("p.plan", "input rows: [{id: integer}]\ninput n: integer\ninput limit = 1\nstep a = n")
    file = cli.write("in.json", '{"rows": [{"id": 1},\n {"id": "x"}],\n "limt": 3}')
    errors = cli.json("run", plan, "--inputs", file)["errors"]
    assert [(error["line"], error["column"], error["message"]) for error in errors] == [
        (None, None, "The input `n` is missing. Its type is `integer`."),
        (2, 9, 'In `in.json`, the input `rows[1].id` must be `integer`, but is a string: "x".'),
        (3, 2, "`in.json` gives `limt`, and the plan has no such input. Did you mean `limit`?"),
    ]
    assert "in.json:2:9: error[bad-input]" in cli("run", plan, "--inputs", file).err


def test_a_files_wrong_value_does_not_count_once_overridden(cli):
    file = cli.write("in.json", {"x": "seven"})
    assert echo(cli, ": integer", "--inputs", file, "--input", "x=7")["output"] == 7


def test_a_file_may_give_null_where_that_is_the_default(cli):
    result = echo(cli, ": integer = null", "--inputs", cli.write("in.json", {"x": None}))
    assert (result["status"], result["output"]) == ("completed", None)


@pytest.mark.parametrize(
    ("type_", "text", "printed"),
    [
        ("integer", "3.0", "3"),
        ("[integer | null]", "[3.0, null, 1e2]", "[3, null, 100]"),
        ("{id: integer, price: number}", '{"id": 3.0, "price": 3.0}', '{"id": 3, "price": 3.0}'),
        ("1 | 2", "2.0", "2"),
        ("number", "3.0", "3.0"),
    ],
)
def test_a_whole_number_loses_its_point_where_an_integer_is_declared(cli, type_, text, printed):
    plan = cli.write("p.plan", f'input x: {type_}\nstep a = t"{{{{ x }}}}"')
    assert cli.json("run", plan, "--input", f"x={text}")["output"] == printed
