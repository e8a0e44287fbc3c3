import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacc_runtime.text.lenient import ReadError, read_json, read_located, read_value
from pacc_runtime.text.places import decode_bytes

TEXTS = st.text("a \"'\\/#*,:]}\r\n\0\x7fé“\u2028😀\U000e0001", max_size=6)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=8)


@given(VALUES)
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
def test_json_and_python_spellings_give_the_value_back(value):
    for text in (json.dumps(value), json.dumps(value, indent="\t", ensure_ascii=False), repr(value)):
        assert repr(read_json(text)) == repr(read_located(text)[0]) == repr(value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("// a\n[1, /* b */ 2 # c\n,] // d", [1, 2]),
        ("{a: 1, $ref: 'it\\'s', größe: None, 2: True,}", {"a": 1, "$ref": "it's", "größe": None, "2": True}),
        ('"a\r\nb\tc"', "a\nb\tc"),
        ('"""say "hi" twice"""', 'say "hi" twice'),
        ('["// a", "/* b", "# c", "“d”"]', ["// a", "/* b", "# c", "“d”"]),
        ("[.5, 5., +5, -0]", [0.5, 5.0, 5, 0]),
        ("\ufeff\u00a0[\u200b1]\x1a", [1]),
        ("```json\n{'a': '```'}\n```\n", {"a": "```"}),
        ("9" * 4000, int("9" * 4000)),
    ],
    ids=range(9),
)
def test_lenient_spellings(text, value):
    assert read_json(text) == value


@pytest.mark.parametrize(
    ("text", "code", "offset", "words"),
    [
        ("", "syntax", 0, "found none"),
        ("five", "syntax", 0, "put it in double quotes"),
        ("[1] 2", "syntax", 4, "`2` follows"),
        ("[NaN]", "syntax", 1, "finite"),
        ("[-Infinity]", "syntax", 1, "finite"),
        ("[1e999]", "syntax", 1, "too large"),
        ("[007]", "syntax", 1, "not a JSON number"),
        ("[TRUE]", "syntax", 1, "Did you mean `true`?"),
        ('["\\ud800"]', "syntax", 2, "surrogate"),
        ('["a\udc00"]', "syntax", 3, "surrogate"),
        ('["C:\\dir"]', "syntax", 4, "`\\d` is not a valid escape"),
        ('{"a": 1, "a": 2}', "invalid-plan", 9, "`a` appears twice"),
        ('{"a": [1, {', "truncated", 11, "`}]}`"),
        ('{"a": "b', "truncated", 6, "inside this string"),
        ("9" * 4001, "limit", 0, "4,000 digits"),
        ("[" * 251 + "]" * 251, "limit", 250, "250 deep"),
        ("[" * 100_000, "limit", 250, "250 deep"),
    ],
    ids=range(17),
)
def test_refusals(text, code, offset, words):
    with pytest.raises(ReadError) as caught:
        read_json(text)
    assert (caught.value.code, caught.value.offset) == (code, offset)
    assert words in str(caught.value)


def test_every_cut_is_truncated():
    text = '{"a": [true, -1.5e3, null], /* b */ c: \'\\u00e9\\n\', // d\n "e": {"f": """g"""}}'
    for length in range(1, len(text)):
        assert [fault.code for fault in read_value(text[:length], 0).faults] == ["truncated"], text[:length]


MISTAKES = {
    '{"a": 1 "b": 2}': "comma is missing",
    '{"a" 1}': "needs a `:`",
    '{"a", "b": 1}': "needs a `:`",
    '{"a" = 1}': "needs a `:`",
    '{"a": }': "value is missing",
    '{"a": 1; "b": 2}': "found `;`",
    "[1,, 2]": "value is missing",
    '{"a": 2 * (3 + 4)}': "cannot calculate",
    '{"a": two words, or more, here}': "`two` is not a value",
    '{"a": John\'s}': "`John` is not a value",
    '{"a": "say "hi" twice"}': "for a quote inside it",
    '{"a": "b,\n "c": 1}': 'no closing `"`',
    "{“a”: “b”}": "curly quote",
    '{"a”: "b"}': "curly quote",
    '{"a": [1}': "Expected `]`",
    '{"a": {"b": 1}}}': "Expected `]`",
    '["a": 1]': "holds no keys",
    '{"a": 1, {"b": 2}': "Expected a key",
    "[1, ...]": "left out",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_one_mistake_gives_one_error_and_two_give_two(mistake):
    (fault,) = read_value(f'[\n{mistake},\n{{"z": [1, 2]}}\n]', 0).faults
    assert MISTAKES[mistake] in fault.message
    text = f'[\n{mistake},\n{{"z": [1 2]}}\n]'
    assert [fault.offset for fault in read_value(text, 0).faults] == [fault.offset, text.rindex("2")]


def test_places():
    text = '{"a": [1, "b"], c: {}}'
    _, at = read_located(text)
    assert [place.offset for place in (at, at.key("a"), at.child("a"), at.key("c"))] == [0, 1, 6, 16]
    assert [(item.offset, item.quoted) for item in at.child("a").children] == [(7, False), (10, True)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"], ids=["bare", "bom"])
def test_encodings(encoding, mark):
    for text in ('{"größe": "一😀"}\r\n', "1", "[]", "日本の計画:\n{}" if mark else "# 日本の計画\n{}"):
        assert decode_bytes((mark + text).encode(encoding)) == text


@pytest.mark.parametrize(
    ("data", "code", "offset", "words"),
    [
        ('{\n"é": 1}'.encode("cp1252"), "syntax", 3, "byte 0xE9 on line 2"),
        (b"\xef\xbb\xbf{\n\xe9}", "syntax", 2, "not valid UTF-8: byte 0xE9 on line 2"),
        ("日本".encode("utf-16-le"), "syntax", 0, "save the file as UTF-8"),
        ("{}".encode("utf-16")[:-1], "truncated", 1, "cut off"),
    ],
)
def test_other_bytes_are_never_guessed_at(data, code, offset, words):
    with pytest.raises(ReadError, match=words) as caught:
        decode_bytes(data)
    assert (caught.value.code, caught.value.offset) == (code, offset)
