"""What a person types into a form that is made from a type."""

import pytest

from pacc import UsageError
from pacc.ui.forms import fields_of, read_form, shown

STAY = {
    "type": "object",
    "properties": {
        "guest": {"$ref": "#/$defs/Guest"},
        "paid": {"type": "boolean"},
        "room": {"enum": ["1", 1]},
        "note": {"type": "string"},
        "car": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "tags": {"type": "array"},
    },
    "required": ["guest", "paid", "room", "car"],
    "$defs": {"Guest": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}},
}


def typed(schema, text):
    return read_form(fields_of(schema), {"[]": text})


def test_an_object_has_a_field_for_each_part():
    fields = fields_of(STAY)
    assert [(field.name, field.kind) for field in fields] == [
        ("guest.id", "number"),
        ("paid", "choice"),
        ("room", "choice"),
        ("note", "text"),
        ("car", "text"),
        ("tags", "json"),
    ]
    texts = {'["guest","id"]': " 9007199254740993 ", '["paid"]': "false", '["room"]': '"1"'}
    assert read_form(fields, texts) == {"guest": {"id": 2**53 + 1}, "paid": False, "room": "1", "car": None}
    with pytest.raises(UsageError, match="`paid` is missing"):
        read_form(fields, texts | {'["paid"]': ""})


def test_a_type_that_holds_itself_has_a_finite_form():
    schema = {"type": "object", "properties": {"next": {"$ref": "#"}}, "required": ["next"]}
    assert [field.kind for field in fields_of(schema)] == ["json"]


def test_text_stays_text_and_no_type_takes_json():
    assert typed({"type": "string"}, " 007 ") == " 007 "
    assert (typed({}, ""), typed({}, "[1]")) == (None, [1])
    with pytest.raises(UsageError, match="text has quotes"):
        typed({}, "hello")


@pytest.mark.parametrize("text", ["1,000", "1.000", "12,5", "$5", "nan", "1_0", "1 2"])
def test_an_unclear_number_is_not_guessed(text):
    with pytest.raises(UsageError, match="The value"):
        typed({"type": "number"}, text)


def test_a_value_cannot_hide_a_part_of_itself():
    assert shown("a\u202eb\u200b é")["text"] == "a⟨U+202E⟩b⟨U+200B⟩ é"
    assert (shown("1")["is_text"], shown(1)["is_text"]) == (True, False)
    assert shown("x" * 100_007)["hidden"] == 7
